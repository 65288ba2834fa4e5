# ruff: noqa: RUF001
import json
import time

import pytest

from fcpfl_app.corpus import marks, row_languages
from fcpfl_app.corpus.manifest import read_manifest
from fcpfl_app.corpus.prompts import place_of
from fcpfl_app.corpus.text import scoring_text
from fcpfl_app.recognition.usable import ENGLISH, usable_rows
from tests.cli.in_process import fcpfl
from tests.corpus.sounds import imported, record, write

HIDING = [
    *("[inaudible 0:12]", "[unintelligible word]", "(())", "(( ))", "((the best))", "( )"),
    *("<unk>", "<UNK>", "[SPOKEN_NOISE]", "spn", "xxx", "XXXX", "yyy", "www", "(inaudible)"),
    *("{unclear}", "[?]", "(?)", "???", "***", "[kettle?]", "[crosstalk]", "[patient name]"),
    *("(name)", "<foreign lang=fr>", "[laughter-yes]", "(unv.)", "[inaudible", "*mumbles*"),
    *("（听不清）", "[[unclear] noise]", "(inaudible due to a passing lorry)", "[not sure]"),
    *("[unsure]", "[illegible]", "[indistinguishable]", "[can’t hear]", "[two words]", "f***"),
    *("(3 syllables)", "[speaks Spanish]", "[in Welsh]", "[talking over each other]", "[UI]"),
    *("[PERSON_1]", "[hospital]", "[INT: yes]", "[it'n/isn't]", "<<xxx>>"),
    "(the one that [inaudible] gave me)",
]
DROPPED = [
    *("(laughs)", "(1.2)", "%HESITATION", "<cutoff-the>", "[noise]", "{LG}", "((door slams))"),
    *("(.)", "(clears throat)", "(long pause)", "(3 sec)", "(0:12)", "*coughs*", "&=laughs"),
    *("!SIL", "sil", "sp", "<sil>", "#", "++BREATH++", "[00:01:02]", "(lacht)", "[a [b] c]"),
    *("[patient coughs]", "[speaking slowly]", "[in a whisper]", "<<laughs>>"),
]
SPOKEN = [
    "the house (which was red) fell",
    "call (555) 0100",
    "a < b and c > d",
    "see www.example.com or www dot org",
    "%um the sp- spoon",
    "siglo XX",
    "what???",
    "that was *very* good",
    "Ann (her name was Ann) came",
    "the rule (which was unclear to us) stood",
    "il dit <<elle rit>> et <<bonjour à tous>>",
    "that was **very** good",
]


@pytest.mark.parametrize("mark", HIDING)
def test_a_mark_that_hides_words(mark):
    assert marks.hide_words(f"pour {mark} tea")


@pytest.mark.parametrize("mark", DROPPED)
def test_any_other_mark_is_dropped(mark):
    assert not marks.hide_words(f"pour {mark} the tea")
    assert marks.without(f"pour {mark} the tea") == "pour the tea"


@pytest.mark.parametrize("text", SPOKEN)
def test_words_that_only_look_like_marks_stay(text):
    assert (marks.hide_words(text), marks.without(text)) == (False, text)


def test_a_mark_inside_an_aside_is_dropped():
    assert marks.without("tea (which we had [cough] at four)") == "tea (which we had at four)"


def test_words_that_were_retraced_in_chats_way_stay():
    assert scoring_text("<the boy> [/] the boy fell", "en") == "the boy the boy fell"


@pytest.mark.parametrize("inside", ["?", "? ", "*", " "])
def test_a_long_mark_costs_time_in_proportion(inside):
    began = time.process_time()
    assert marks.without(f"yes [{inside * 50_000}a]") == "yes"
    assert not marks.hide_words(f"yes [{inside * 50_000}a]")
    assert time.process_time() - began < 3


def test_marks_in_words_in_other_languages_and_in_a_prompt():
    assert marks.without("(be)cause fallin(g) the(2) end") == "cause fallin the end"
    assert marks.without("bunu sil", "tr") == "bunu sil"
    assert not marks.hide_words("quoi ??", "fr")
    assert scoring_text("你好（笑）世界", "zh") == "你好世界"
    assert place_of("sil pour (laughs) tea", 0) == place_of("Pour tea.", 0)


def manifest(tmp_path, texts, languages=()):
    lines = ["audio,speaker,text,split,language"]
    for n, text in enumerate(texts):
        record(tmp_path / f"{n}.wav", 2, 200 + 10 * n)
        split = ("train", "test")[n % 2]
        lines.append(f"{n}.wav,p{n},{text},{split},{languages[n] if languages else ''}")
    return write(tmp_path / "m.csv", "\n".join(lines))


def test_the_manifest_and_an_importer_agree(tmp_path):
    texts = [f"pour {mark} the tea" for mark in (*HIDING[:3], *DROPPED[:4], "sil")]
    rows = read_manifest(manifest(tmp_path, texts))
    checked = usable_rows(rows, None, ENGLISH.speaking("en"))
    write(tmp_path / "text", "".join(f"{n} {text}\n" for n, text in enumerate(texts)))
    write(tmp_path / "wav.scp", "".join(f"{n} {n}.wav\n" for n in range(8)))
    write(tmp_path / "utt2spk", "".join(f"{n} p\n" for n in range(8)))
    kept, report = imported("kaldi", tmp_path, tmp_path / "k.csv")
    assert [u.row.text for u in checked.usable] == [r.text for r in kept] == ["pour the tea"] * 5
    assert checked.counts == report["reasons"] == {"unintelligible": 3}


def test_a_run_that_was_stored_without_a_language_keeps_its_rows_and_words(tmp_path):
    rows = read_manifest(manifest(tmp_path, ["a [unk] xxx", "Mr. Lee (laughs) $0.50 1871"]))
    assert [u.row for u in usable_rows(rows, None, ENGLISH).usable] == rows
    assert ENGLISH.scoring_text(rows[1].text) == (
        "MR LEE LAUGHS ZERO DOLLARS FIFTY ONE THOUSAND EIGHT HUNDRED AND SEVENTY ONE"
    )


@pytest.mark.parametrize(
    ("language", "expected"),
    [
        ("auto", {"marks": [2], "brackets": [3], "another language": [4, 5]}),
        ("de", {"marks": [2], "brackets": [3], "another language": [2, 3, 5]}),
        ("none", {"brackets": [2, 3]}),
    ],
)
def test_check_reports_marks_and_other_languages(tmp_path, language, expected):
    texts = ["a [noise]", "a (red) one", "ja", "so", "so", "so"]
    path = manifest(tmp_path, texts, ["eng", "en_GB", "deu", "Klingon!", "", "und"])
    done = fcpfl("check", path, "--json", "--set", f"language={language}")
    found = {w["kind"]: w["rows"] for w in json.loads(done.stdout)["warnings"] if w["rows"]}
    assert found == expected


def test_channel_and_language_columns_are_still_something_to_group_by(tmp_path):
    table = "audio,speaker,text,channel,language\na.wav,p,yes,telephone,Welsh"
    (row,) = read_manifest(write(tmp_path / "m.csv", table))
    assert row.others == {"channel": "telephone", "language": "Welsh"}


def test_the_warning_of_another_language_names_the_row_and_quotes_no_cell(tmp_path):
    path = manifest(tmp_path, ["yes", "ja", "so"], ["en", "deu", "Ann's own"])
    warning = row_languages.warning(read_manifest(path), "en")
    assert (
        f"(1 as de, 1 as something that is no language code). The first is {path}, row 3" in warning
    )
