import pytest
from hypothesis import given
from hypothesis import strategies as st

from fcpfl_app.base.errors import InputError
from fcpfl_app.corpus.manifest import read, read_manifest
from fcpfl_app.corpus.manifest.cells import trimmed, unguarded
from fcpfl_app.corpus.text import normalise
from tests.builders import write_manifest

HEAD = "audio,speaker,text,split,start,end\n"
ENGLISH = frozenset("ABCDEFGHIJKLMNOPQRSTUVWXYZ'")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEAD, "has no rows"),
        ("audio,speakr,text\na,b,c", "no 'speaker' column. Rename 'speakr'"),
        ("audio,speaker,text,text\na,b,c,d", "two 'text' columns"),
        (HEAD + "a,b,c,train,,\na,b,one, two,train,,", "row 3: 7 cells"),
        (HEAD + "a,b,c,train,,\n\na,,c,train,,", "row 4: speaker is empty"),
        (HEAD + "a,b,c,eval,,", "row 2: split is 'eval'"),
        (HEAD + "a,b,c,test,,\nd,e,f,,,", "row 3: split is empty"),
        (HEAD + "a,b,c,test,nan,", "row 2: start is 'nan'"),
        (HEAD + "a,b,c,test,2,1", "row 2: end .* is not after start"),
        (HEAD + 'a,b,"open,test,,\na,b,c,test,,', "row 2: not valid CSV"),
        (HEAD + 'a.wav,b,"open,test,,\nb.wav,b,shut",test,,', "row 2: a quotation mark is left"),
        (HEAD + "a,b,c,test,,\na,b", "row 3: 2 cells"),
        (HEAD + 'a,b,c,test,"1,234",', "row 2: '1,234' could be 1.234 or 1234 seconds"),
        (HEAD + 'a,b,c,test,"0,5",1.234', "row 2: '1.234' could be"),
        (HEAD + "a,b,c,test,0:12,", "row 2: start is '0:12'. Write seconds"),
        (HEAD + "a,#N/A,c,test,,", "row 2: speaker is #N/A, from a formula"),
        (HEAD + "a,1.23E+11,c,test,,", "row 2: .* a spreadsheet has rounded"),
        ("path,file,spk,text\na,b,c,d", "'path' and 'file', and either could be the audio"),
        ("audio,speaker,label\na,b,c", "no 'text' column. Add it, or use `fcpfl screen`"),
        ("audio,speaker,text,segments\na,b,c,1-3 2-4", "row 2: segments has '2-4', which"),
        ("audio,speaker,text,segments\na,b,c,1 to 3", "row 2: segments has '1'"),
        ("audio,speaker,text,segments,end\na,b,c,1-2,3", "row 2: it has both segments and"),
        ('{"audio": "a", "speaker": "b", "text": "c"}\n{"audio": ', "row 2: not valid JSON"),
        ('{"audio": "a", "Audio": "b"}', "row 1: .*'audio' is given twice"),
        ('{"audio": "a"}\n7', "row 2: not an object"),
        ("\udcd0\udccf\x11\udce0", "is an .xls workbook"),
        ("PK\x03\x04 and no more", "not a readable xlsx workbook"),
    ],
)
def test_a_bad_manifest_is_refused_by_row(tmp_path, content, message):
    (tmp_path / "m.csv").write_bytes(content.encode(errors="surrogateescape"))
    with pytest.raises(InputError, match=rf"m\.csv.*{message}"):
        read_manifest(tmp_path / "m.csv")


def test_cells_stay_as_typed_and_paths_follow_the_manifest(tmp_path):
    (tmp_path / "m.csv").write_text("\ufeffAudio, speaker,text,Site\r\nx/a.wav,007,NA,Server\r\n")
    (row,) = read_manifest(tmp_path / "m.csv")
    assert (row.audio, row.speaker, row.text) == (tmp_path / "x/a.wav", "007", "NA")
    assert row.site == "server"


@given(st.lists(st.text(st.characters(codec="utf-8", min_codepoint=1)), min_size=1, max_size=4))
def test_any_text_survives(tmp_path_factory, texts):
    rows = [{"audio": "a", "speaker": "s", "text": text} for text in texts]
    path = write_manifest(tmp_path_factory.mktemp("m") / "m.csv", rows)
    assert [row.text for row in read_manifest(path)] == [trimmed(unguarded(text)) for text in texts]


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("It\u2019s a well-known café!", "IT'S A WELL KNOWN CAFE"),
        ("'Quoted,' she\tsaid...", "QUOTED SHE SAID"),
        ("room 7, B12", "ROOM SEVEN B TWELVE"),
        ("the 21st of 1,000", "THE TWENTY FIRST OF ONE THOUSAND"),
        ("1984 and the 1990s", "NINETEEN EIGHTY FOUR AND THE NINETEEN NINETIES"),
        ("007 at 3:05", "ZERO ZERO SEVEN AT THREE OH FIVE"),
        ("2.5% & $1", "TWO POINT FIVE PERCENT AND ONE DOLLAR"),
        ("1,2,3", "ONE TWO THREE"),
        ("Ærø Straße nai\u0308ve", "AERO STRASSE NAIVE"),
        ("a\x00b 我", "A B 我"),
    ],
)
def test_normalisation(typed, expected):
    assert normalise(typed, ENGLISH) == expected


def test_normalisation_follows_the_models_alphabet():
    assert normalise("Über", frozenset("überu")) == "über"
    assert normalise("Über 7", frozenset("überu")) == "über 7"  # not an English "seven"


@given(st.text(st.sampled_from("aZé'\u2019-.,:%$ 0129stß我\u0301") | st.characters(codec="utf-8")))
def test_normalising_twice_changes_nothing(text):
    once = normalise(text, ENGLISH)
    assert normalise(once, ENGLISH) == once
    assert not set(once) & set("0123456789abcdefghijklmnopqrstuvwxyz.,")


@pytest.mark.parametrize("content", ["audio,text\na,b\nc,d", "audio,Patient,text\na,,b\nc, ,d"])
def test_a_table_that_names_nobody_may_be_one_patients(tmp_path, content):
    (path := tmp_path / "m.csv").write_text(content)
    rows = read(path, "asr", speaker_optional=True).rows
    assert [(row.speaker, row.text) for row in rows] == [("patient", "b"), ("patient", "d")]
    with pytest.raises(InputError, match=r"speaker is empty|`adapt` and `evaluate` do without it"):
        read(path, "asr")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("audio,speakr,text\na,b,c", "Rename 'speakr'"),
        ("audio,speaker,text\na,b,c\nd,,e", "row 3: speaker is empty"),
        ("audio,words\na,b", "must name audio, text;"),
    ],
)
def test_several_people_are_not_taken_for_one_patient(tmp_path, content, message):
    (path := tmp_path / "m.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        read(path, "asr", speaker_optional=True)
