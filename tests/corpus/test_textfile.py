import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fcpfl_app.base.errors import InputError
from fcpfl_app.corpus.textfile import decode
from tests.cli.in_process import fcpfl
from tests.corpus.sounds import record

PATH = Path("m.csv")
UNICODE = ["utf-8", "utf-8-sig", *(f"utf-{n}{end}" for n in (16, 32) for end in ("", "-le", "-be"))]
LEGACY = [
    ("cp1252", "the boy is in the café"),
    ("cp1252", "it\u2019s falling over"),
    ("cp1252", "Der Junge fällt vom Stuhl, und das Wasser läuft über"),
    ("cp1252", "El niño está en la cocina"),
    ("cp1250", "Chłopiec sięga po ciastka, a mama zmywa naczynia"),
    ("cp1250", "Chlapec stojí na židli a matka myje nádobí ve dřezu"),
    ("cp1254", "Çocuk kurabiye al\u0131yor, annesi bulaş\u0131k y\u0131k\u0131yor"),
    ("cp1251", "Мальчик берёт печенье"),
    ("koi8-r", "Мальчик берёт печенье"),
    ("cp1253", "Το αγόρι παίρνει μπισκότα"),  # noqa: RUF001
    ("gbk", "男孩正在拿饼干"),
    ("cp949", "소년이 과자를 꺼내고 있다"),
]


def manifest(text):
    return f'audio,speaker,text\r\n1.wav,p1,hello\r\n2.wav,p2,"{text}"\r\n'


@pytest.mark.parametrize(("encoding", "text"), LEGACY)
def test_one_line_in_a_legacy_code_page_is_read_and_the_guess_is_named(encoding, text):
    raw = manifest(text).encode(encoding)
    found, guess = decode(raw, PATH)
    assert found == raw.decode(guess) == manifest(text)


@pytest.mark.parametrize("encoding", UNICODE)
def test_unicode_is_read_and_is_no_guess(encoding):
    for text in ("hello", "\U0001f600", *(text for _, text in LEGACY)):
        assert decode(manifest(text).encode(encoding), PATH) == (manifest(text), "")


@given(st.text(st.characters(exclude_categories=["Cs", "Cc"])))
def test_any_text_in_utf8_is_itself(text):
    assert decode(manifest(text).encode(), PATH) == (manifest(text), "")


@pytest.mark.parametrize(
    "text",
    [
        "",
        "seed=1",
        '# coding: latin-1\nout = "é"\n',
        '<meta charset="koi8-r"> é',
        "A +AGE- B ~{<:Ky2;S{#,~}",
        "ID3 hello",
        "*PAR:\t\x02\x01yes\x02\x02 . \x151_2\x15\n",
        "a,b\n\x1a",
        "a\x0bb\x0c",
        pytest.param("a.wav,p,hello\n" * 30_000 + "café", id="a late accent"),
    ],
)
def test_utf8_that_looks_like_something_else(text):
    assert decode(text.encode(), PATH) == (text, "")


def test_what_is_not_text_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"m\.csv is not text .* Save it as UTF-8"):
        decode(record(tmp_path / "a.wav").read_bytes(), PATH)


@pytest.mark.parametrize("first", ["cp1252", "utf-8"])
def test_check_shows_a_guess_even_if_only_one_line_needs_it(tmp_path, first):
    for n in range(2):
        record(tmp_path / f"{n}.wav", hertz=200 + n)
    start = "audio,speaker,text,split\n0.wav,a,café,train\n".encode(first)
    (tmp_path / "m.csv").write_bytes(start + "1.wav,b,naïve,test\n".encode("cp1252"))
    warnings = json.loads(fcpfl("check", tmp_path / "m.csv", "--json").stdout)["warnings"]
    (warning,) = (warning for warning in warnings if warning["kind"] == "encoding")
    assert warning["rows"] == [2, 3]
    assert ("'café'" in warning["message"]) == (first == "cp1252")


def test_a_stray_control_character_does_no_harm():
    for code in (*range(32), 127):
        for word in ("cafe", "café"):
            text = manifest(
                f"the boy is on the stool in the {word}{chr(code)} and it is falling over"
            )
            assert decode(text.encode(), PATH) == (text, "")
