"""One table, saved in the ways that people save it."""

import csv
import io
import json
from dataclasses import replace

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fcpfl_app.base.errors import InputError
from fcpfl_app.corpus import groups, manifest, textfile
from fcpfl_app.corpus.manifest import number, read_manifest
from fcpfl_app.corpus.manifest.tables import table as limits

HEADER = ["audio", "speaker", "text", "label", "site", "split", "start", "end"]
ROWS = [
    ["in/a.wav", "007", 'Well, "café"; it\u2019s naïve', "ad", "north", "train", "0.5", "1.25"],
    ["in/b.wav", "NA", "NA", "mild ad", "north", "dev", "", ""],
    ["in/c.wav", "1e3", "null", "control", "north", "test", "2", "3.125"],
]
NAMES = [
    ["path", "file", "File Name", "audio_filepath"],
    ["spk", "Speaker ID"],
    ["sentence", "transcript"],
    ["diagnosis"],
]


def delimited(rows, separator=",", ending="\r\n", quoting=csv.QUOTE_MINIMAL):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=ending, quoting=quoting).writerows(rows)
    return text.getvalue()


def workbook(path, *sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


def content(path):
    return [
        (r.audio, r.speaker, r.text, r.label, r.site, r.split, r.start, r.end)
        for r in read_manifest(path)
    ]


def clean(folder):
    times = [(0.5, 1.25), (None, None), (2.0, 3.125)]
    return [(folder / row[0], *row[1:6], *time) for row, time in zip(ROWS, times, strict=True)]


@st.composite
def untidy(draw):
    def respelled(word):
        case = draw(st.sampled_from([str.lower, str.upper, str.title]))
        return draw(st.sampled_from(["", " "])) + case(word) + draw(st.sampled_from(["", "\xa0"]))

    names = [[own, *others] for own, others in zip(HEADER, NAMES + [[]] * 4, strict=True)]
    rows = [[respelled(draw(st.sampled_from(choices))) for choices in names]]
    slash, mark = draw(st.sampled_from("/\\")), draw(st.sampled_from(".,"))
    for n, (audio, speaker, text, label, site, split, *times) in enumerate(ROWS):
        cells = [audio.replace("/", slash), speaker, text, respelled(label.replace(" ", "  "))]
        cells += [respelled(site) if n == 0 else site, respelled(split)]
        rows.append(cells + [time.replace(".", mark) for time in times])
    order = draw(st.permutations([*range(8), *[8] * draw(st.integers(0, 2))]))
    rows = [[[*row, ""][i] for i in order] for row in rows]
    for _ in range(draw(st.integers(0, 2))):
        rows.insert(draw(st.integers(0, len(rows))), draw(st.sampled_from([[], [""] * len(order)])))
    return draw(st.sampled_from([[], [["Speech study; audio, 2024"], ["Site", "north"]]])) + rows


@given(
    rows=untidy(),
    separator=st.sampled_from(",;\t|"),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"]),
)
def test_separated_text_gives_the_clean_rows(
    tmp_path_factory, rows, separator, ending, quoting, encoding
):
    path = tmp_path_factory.mktemp("m") / "m.txt"
    path.write_bytes(delimited(rows, separator, ending, quoting).encode(encoding))
    assert content(path) == clean(path.parent)
    numbers = [n for n, row in enumerate(rows, 1) if any(".wav" in cell for cell in row)]
    assert [row.number for row in read_manifest(path)] == numbers


@given(untidy())
def test_a_workbook_gives_the_clean_rows(tmp_path_factory, rows):
    path = tmp_path_factory.mktemp("m") / "m.xlsx"
    workbook(path, [["Notes"]], rows)
    assert content(path) == clean(path.parent)


@given(st.binary(max_size=40), st.integers(0, 200), st.integers(0, 20))
def test_damage_gives_rows_or_a_message_that_names_the_file(tmp_path_factory, junk, at, lost):
    path = tmp_path_factory.mktemp("m") / "m.csv"
    raw = delimited([HEADER, *ROWS]).encode()
    path.write_bytes(raw[:at] + junk + raw[at + lost :])
    try:
        assert all(row.speaker for row in read_manifest(path))
    except InputError as error:
        assert str(path) in str(error)


@pytest.mark.parametrize("as_list", [False, True])
def test_json_gives_the_clean_rows(tmp_path, as_list):
    records = [{k.title(): v for k, v in zip(HEADER, row, strict=True) if v} for row in ROWS]
    records[0].update(Start=0.5, End=1.25)
    records[1].update(Start=None, End=float("nan"))
    text = json.dumps(records, indent=1) if as_list else "\n\n".join(map(json.dumps, records))
    (tmp_path / "m.jsonl").write_text(text.replace('"1e3"', "1e3"), encoding="utf-8-sig")
    assert content(tmp_path / "m.jsonl") == clean(tmp_path)


def test_a_workbooks_numbers_read_as_they_show(tmp_path):
    rows = [["audio", "speaker", "text", "end"], ["a", 7, 42, 1.5], ["b", 8.0, "x"]]
    book = workbook(tmp_path / "m.xlsx", rows)
    book.worksheets[0]["B2"].number_format = "000"
    book.save(tmp_path / "m.xlsx")
    found = [(row.speaker, row.text, row.end) for row in read_manifest(tmp_path / "m.xlsx")]
    assert found == [("007", "42", 1.5), ("8", "x", None)]


@pytest.mark.parametrize(
    ("sheets", "message"),
    [
        ([[HEADER, *ROWS]] * 2, "on several sheets"),
        ([[HEADER[:3], ["a", "b", "=A2"]]], "row 2: the formula in C2 has no value"),
    ],
)
def test_a_doubtful_workbook_is_refused(tmp_path, sheets, message):
    workbook(tmp_path / "m.xlsx", *sheets)
    with pytest.raises(InputError, match=message):
        read_manifest(tmp_path / "m.xlsx")


def test_quotation_marks_in_unquoted_tsv_are_text(tmp_path):
    texts = ['"Go," she said', '"open', 'shut"']
    lines = ["path\tclient_id\tsentence", *(f"a.mp3\ts\t{text}" for text in texts)]
    (tmp_path / "m.tsv").write_text("\n".join(lines))
    assert [row.text for row in read_manifest(tmp_path / "m.tsv")] == texts


def test_two_files_joined_read_as_one(tmp_path):
    parts = (delimited([HEADER, *rows]).encode("utf-8-sig") for rows in (ROWS[:1], ROWS[1:]))
    (tmp_path / "m.csv").write_bytes(b"".join(parts))
    assert content(tmp_path / "m.csv") == clean(tmp_path)


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "Мальчик берёт печенье из банки, пока мать моет посуду"),
        ("cp932", "男の子がクッキーを取っていて、お母さんはお皿を洗っています"),
        ("cp1252", "señor Müller à Besançon"),
    ],
)
def test_a_legacy_encoding_is_read_and_named(tmp_path, encoding, text):
    rows = [HEADER[:3], *([f"{n}.wav", "s", text] for n in range(5))]
    (tmp_path / "m.csv").write_bytes(delimited(rows).encode(encoding))
    found = manifest.read(tmp_path / "m.csv")
    assert found.rows[0].text == text
    assert found.guessed_encoding


@pytest.mark.parametrize("start", ["", ".\\", "C:\\Users\\Ann\\study\\", "\\\\nas\\share\\"])
def test_windows_paths_find_the_files(tmp_path, start):
    files = [tmp_path / "Clips" / name / "1.wav" for name in ("p1", "p2")]
    for file in [*files, tmp_path / "1.wav"]:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    rows = [[f"{start}clips\\{name}\\1.WAV", "s", "A"] for name in ("p1", "p2", "p3")]
    (tmp_path / "m.csv").write_text(delimited([HEADER[:3], *rows]))
    *found, absent = (row.audio for row in read_manifest(tmp_path / "m.csv"))
    assert found == files
    assert not absent.exists()


def test_a_site_keeps_its_commonest_spelling_and_a_label_has_one(tmp_path):
    typed = ["St Mary", "st  mary.", "\uff33t Mary", "St Mary"]
    rows = [["audio", "speaker", "site", "label"], *(["a", "s", name, name] for name in typed)]
    (tmp_path / "m.csv").write_text(delimited(rows), encoding="utf-8")
    found = read_manifest(tmp_path / "m.csv", "screening")
    assert {(row.site, row.label) for row in found} == {("St Mary", "st mary")}


def test_decimal_commas_in_segments_and_bands(tmp_path):
    (tmp_path / "m.csv").write_text("file;spk;Diagnosis;segments;age\na;s;AD;1,2-3,4 5 - 9;69,5")
    (row,) = read_manifest(tmp_path / "m.csv", "screening")
    assert row.segments == ((1.2, 3.4), (5.0, 9.0))
    assert row.others == {"diagnosis": "ad", "label": "ad", "age": "69,5"}
    (bands,) = groups.parse(["age:10"])
    assert bands.of(row) == bands.of(replace(row, others={"age": "69.5"})) == "60 to <70"


@pytest.mark.parametrize("cell", ["", "NA", "nan", "inf", "1e999", "1_0", "1,234.5", "1 2"])
def test_what_is_not_a_number(cell):
    with pytest.raises(ValueError, match=r"not a number|too large"):
        number(cell)


@pytest.mark.parametrize("name", ["m.csv", "m.jsonl", "m.xlsx"])
def test_the_limits_on_rows_and_cells(tmp_path, monkeypatch, name):
    def save(count, text):
        rows = [["a", "s", text]] * count
        if name == "m.xlsx":
            workbook(tmp_path / name, [HEADER[:3], *rows])
        else:
            lines = (json.dumps(dict(zip(HEADER, row, strict=False))) + "\n" for row in rows)
            as_csv = delimited([HEADER[:3], *rows])
            (tmp_path / name).write_text(as_csv if name == "m.csv" else "".join(lines))
        return tmp_path / name

    monkeypatch.setattr(limits, "MAX_ROWS", 5)
    monkeypatch.setattr(limits, "MAX_CELL", 9)
    assert len(read_manifest(save(5, "x" * 9))) == 5
    for count in (6, 200):
        with pytest.raises(InputError, match="more than 5 rows, which is the limit"):
            read_manifest(save(count, "x"))
    with pytest.raises(InputError, match=r"row \d: a cell has more than 9 characters"):
        read_manifest(save(1, "x" * 10))


def test_the_real_limits_on_cells_and_bytes(tmp_path):
    (tmp_path / "m.csv").write_text(delimited([HEADER[:3], ["a", "s", "x" * 200_000]]))
    with pytest.raises(InputError, match="row 2: a cell has more than 100,000 characters"):
        read_manifest(tmp_path / "m.csv")
    with (tmp_path / "m.csv").open("wb") as file:
        file.truncate(textfile.MAX_BYTES + 1)
    with pytest.raises(InputError, match="over the limit of 256 MB"):
        read_manifest(tmp_path / "m.csv")


@pytest.mark.parametrize("names", ["Start time (s),End time (s)", "tmin,tmax"])
def test_times_under_other_names_are_read(tmp_path, names):
    (path := tmp_path / "m.csv").write_text(f"audio,speaker,text,{names}\na.wav,p,hi,1,2\n")
    assert [(row.start, row.end) for row in read_manifest(path)] == [(1, 2)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("audio,speaker,transcript\na.wav,p,texts/a.txt", "row 2: transcript is a file's name"),
        ('text,audio,speaker\n"hi,a.wav,p\nho",b.wav,q', "row 2: a quotation mark is left open"),
        ("audio,speaker,text,\na.wav,p,hi\nb.wav,p,well, yes", "row 3: 4 cells.* has 3"),
    ],
)
def test_what_would_pair_audio_with_the_wrong_words_is_refused(tmp_path, text, message):
    (path := tmp_path / "m.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_manifest(path)
