# ruff: noqa: RUF001
import pytest

from fcpfl_app.base.errors import InputError
from fcpfl_app.corpus.importers import textgrid, textgrid_file
from tests.corpus.sounds import imported, record, write

SAID = [(0.5, 2, "pour the tea"), (2.5, 3.5, "shut the door"), (4, 4.8, "sit down")]
LABELS = [
    *("the next item [cough] is milk", "intervals [2]:\nxmin = 3", 'say "text = ""', "! <exists>"),
    *('"IntervalTier"', "ışık 我 \U0001f600"),
]


def long_form(intervals, start=0, end=5, name="utterance"):
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', ""]
    lines += [f"xmin = {start}", f"xmax = {end}", "tiers? <exists>", "size = 1", "item []:"]
    lines += ["item [1]:", 'class = "IntervalTier"', f'name = "{name}"']
    lines += [f"xmin = {start}", f"xmax = {end}", f"intervals: size = {len(intervals)}"]
    for n, (first, last, text) in enumerate(intervals, 1):
        lines += [f"intervals [{n}]:", f"xmin = {first}", f"xmax = {last}", f'text = "{text}" ']
    return "\n".join(lines) + "\n"


def intervals(tmp_path, text):
    return textgrid_file.read(write(tmp_path / "a.TextGrid", text)).tiers["utterance"]


@pytest.mark.parametrize(
    "save", ["text file", "short text file", "chronological text file", "binary file"]
)
def test_each_form_that_praat_saves_is_read_whole_or_refused(tmp_path, save):
    call = pytest.importorskip("parselmouth.praat").call
    grid, path = call("Create TextGrid", -1, 6, "bell utterance", "bell"), tmp_path / "a.TextGrid"
    call(grid, "Insert point", 1, 0.5, "ding")
    edges = [-1, 2e-05, 1, 2, 3, 4, 6]
    for edge in edges[1:-1]:
        call(grid, "Insert boundary", 2, edge)
    for n, label in enumerate(LABELS, 1):
        call(grid, "Set interval text", 2, n, label)
    call(grid, f"Save as {save}", str(path))
    expected = {"utterance": list(zip(edges, edges[1:], LABELS, strict=False))}
    assert textgrid_file.read(path) == textgrid_file.Grid((-1, 6), expected)
    whole = path.read_bytes()
    for size in range(0, len(whole) - 8, 14):
        path.write_bytes(whole[:size])
        with pytest.raises(InputError, match=r"a\.TextGrid"):
            textgrid_file.read(path)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("item []:\n", ""),
        ("xmin = 0.5", "xmin=5E-1 ! it was 7"),
        ("\n", "\r\n"),
        ("\n", " "),
        ('"ooTextFile"\nObject class =', '"ooTextFile short"\n'),
    ],
)
def test_the_layout_of_a_text_file_has_no_say(tmp_path, old, new):
    assert intervals(tmp_path, long_form(SAID).replace(old, new)) == SAID


def test_praats_letters_and_a_scripts_single_quotation_marks(tmp_path):
    typed = [(0, 1, r"caf\e' stra\sse a\b"), (1, 2, 'he said "hi" twice')]
    said = [interval.text for interval in intervals(tmp_path, long_form(typed))]
    assert said == [r"café straße a\b", 'he said "hi" twice']


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("size = 3", "size = 4", "cut short"),
        ("size = 1", "size = 2", "cut short"),
        ("size = 3", "size = 99999999999999", "cut short"),
        ('down" \n', "do", "cut short"),
        ("size = 3", "size = 2", "holds more"),
        ("0.5", "0,5", "at line 16, a number"),
        ("0.5", "1e999", "at line 16, a number"),
        ('"TextGrid"', '"Pitch 1"', "does not say that it is one"),
    ],
)
def test_a_file_that_is_not_what_it_declares_is_refused(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        intervals(tmp_path, long_form(SAID).replace(old, new))


@pytest.mark.parametrize(
    ("shift", "start", "end", "seconds"),
    [
        (-1, -1, 4, 5),
        (-1, -1, 4, 5.06),  # an MP3's padding
        (-1, -1, 4, 9),
        (100, 100, 105, 5),
        (0, -1, 5, 5),  # the TextGrid was extended
        (0, 0.5, 4.8, 9),  # it describes a part
    ],
)
def test_times_are_the_recordings(tmp_path, shift, start, end, seconds):
    record(tmp_path / "a.wav", seconds, rate=8000)
    moved = [(first + shift, last + shift, text) for first, last, text in SAID]
    source = write(tmp_path / "a.TextGrid", long_form(moved, start, end))
    rows, _ = imported("textgrid", source, tmp_path / "m.csv")
    assert [(row.start, row.end, row.text) for row in rows] == SAID


def test_a_shift_that_cannot_be_told_is_not_guessed(tmp_path):
    record(tmp_path / "a.wav", 4)
    found = textgrid.gather(
        write(tmp_path / "a.TextGrid", long_form(SAID, 0.5, 9)), None, [], "file"
    )
    assert (found.kept, [left.reason for left in found.left_out]) == ([], ["bad times"])


@pytest.mark.parametrize("label", ["sil", "SIL", "sp", "SP", "pau", "<p:>", "<eps>", "_", "{SL}"])
def test_an_aligners_silence_is_a_pause(tmp_path, label):
    record(tmp_path / "a.wav", 5, rate=8000)
    words = [(0, 1, label), (1, 2, "pour"), (2, 2.1, label), (2.1, 3, "tea"), (3, 4, label)]
    source = write(tmp_path / "a.TextGrid", long_form([*words, (4, 5, "spn")], name="ann_words"))
    found = textgrid.gather(source, None, [], "file")
    assert [(e.cells["text"], e.cells["start"], e.cells["end"]) for e in found.kept] == [
        ("pour tea", "1.000", "3.000")
    ]
    assert [left.reason for left in found.left_out] == ["unintelligible"]


def test_tiers_that_hold_no_speech_are_not_chosen():
    assert textgrid.choose(["silences"], []) == []
    assert textgrid.choose(["phonetic transcription", "transcription"], []) == ["transcription"]
    assert textgrid.choose(["sentence translation", "words"], []) == ["words"]
    assert textgrid.choose(["phonetic transcription", "word gloss"], []) == []
    assert textgrid.choose(["ORT-MAU", "KAN-MAU", "MAU"], []) == ["ORT-MAU"]
