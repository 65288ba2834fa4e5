import pytest
from hypothesis import given
from hypothesis import strategies as st

from fcpfl_app.corpus.manifest import read_manifest
from fcpfl_app.corpus.text import normalise
from fcpfl_app.errors import InputError
from tests.builders import write_manifest

HEAD = "audio,speaker,text,split,start,end\n"
ENGLISH = frozenset("ABCDEFGHIJKLMNOPQRSTUVWXYZ'")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEAD, "has no rows"),
        ("audio,speakr,text\na,b,c", "no 'speaker' column. Rename 'speakr'"),
        ("audio,speaker,text,text\na,b,c,d", "two 'text' columns"),
        (HEAD + "a,b,one, two,train,,", "row 2: 7 cells"),
        (HEAD + "a,b,c,train,,\n\na,,c,train,,", "row 4: speaker is empty"),
        (HEAD + "a,b,c,val,,", "row 2: split is 'val'"),
        (HEAD + "a,b,c,test,,\nd,e,f,,,", "row 3: split is empty"),
        (HEAD + "a,b,c,test,nan,", "row 2: start is 'nan'"),
        (HEAD + "a,b,c,test,2,1", "row 2: end .* is not after start"),
        (HEAD + 'a,b,"open,test,,\na,b,c,test,,', "row 2: not valid CSV"),
        (HEAD + "a,b,caf\udce9,test,,", "row 2: not UTF-8"),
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
    assert [row.text for row in read_manifest(path)] == [text.strip() for text in texts]


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("It\u2019s a well-known café!", "IT'S A WELL KNOWN CAFE"),
        ("'Quoted,' she\tsaid...", "QUOTED SHE SAID"),
        ("room 7", "ROOM 7"),
    ],
)
def test_normalisation(typed, expected):
    assert normalise(typed, ENGLISH) == expected


def test_normalisation_follows_the_models_alphabet():
    assert normalise("Über", frozenset("überu")) == "über"
