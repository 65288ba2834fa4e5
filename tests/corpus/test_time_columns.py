import json

import pytest

from fcpfl_app.base.errors import InputError
from fcpfl_app.corpus.manifest import read
from tests.cli.in_process import fcpfl
from tests.corpus.sounds import record, write


def table(folder, header, *cells):
    rows = "".join(f"a.wav,p,yes,{row}\n" for row in cells)
    return write(folder / "m.csv", f"audio,speaker,text,{header}\n{rows}")


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("start,duration", "61.5,2"),
        ("offset,duration", "61.5,2"),
        ("end,duration", "63.5,2"),
        ("onset,offset", "61.5,63.5"),
        ("start_ms,end_ms", "61500,63500"),
        ("start_ms,duration_ms", "61500,2000"),
        ("start_ms,end_ms", "6.15e4,6.35e4"),
        ("start_ms,end_ms", "0:01:01.5,0:01:03.5"),
        ("onset_s,duration", "61.5,2"),
        ("start,end", "0:01:01.5,0:01:03.5"),
        ("tmin,tmax", "61.5,63.5"),  # Praat
        ("xmin,xmax", "61.5,63.5"),
        ("Start Time,End Time", "61.5,63.5"),  # Audacity
        ("Begin Time - ss.msec,End Time - ss.msec,Duration - ss.msec", "61.5,63.5,2"),  # ELAN
        ("Begin Time - msec,End Time - msec", "61500,63500"),
        ("Begin Time - hh:mm:ss.ms,End Time - hh:mm:ss.ms", "00:01:01.500,00:01:03.500"),
        (
            "Begin Time - msec,Begin Time - PAL,End Time - msec,End Time - PAL",
            "61500,00:01:01:12,63500,00:01:03:12",
        ),
    ],
)
def test_each_way_to_give_times(tmp_path, header, cells):
    found = read(table(tmp_path, header, cells))
    assert [(row.start, row.end) for row in found.rows] == [(61.5, 63.5)]
    assert found.warnings == []


def test_nemo_leaves_out_an_offset_of_zero(tmp_path):
    rows = [{"duration": 1.5}, {"offset": 4, "duration": 1}]
    lines = (json.dumps({"audio_filepath": "a.wav", "speaker": "p", "text": "a"} | r) for r in rows)
    found = read(write(tmp_path / "m.jsonl", "\n".join(lines))).rows
    assert [(row.start or 0, row.end) for row in found] == [(0, 1.5), (4, 5)]


@pytest.mark.parametrize(
    ("header", "cells", "message"),
    [
        ("start_sample,end_sample", "16000,32000", "'start_sample' .* a unit that is not read"),
        ("start_ms,duration", "1500,2", "'duration' has no unit"),
        ("start,offset", "1,2", "'offset' could be where the row starts or ends"),
        ("start,duration", "1,0", "duration is 0"),
        ("offset", "1m30s", "offset is '1m30s'"),
        ("end,duration", "1,2", "at most the end"),
        ("start (mm:ss),end (mm:ss)", "1.30,1.45", "no clock's time"),
    ],
)
def test_doubtful_times_are_refused(tmp_path, header, cells, message):
    with pytest.raises(InputError, match=f"row 2: .*{message}"):
        read(table(tmp_path, header, cells))


@pytest.mark.parametrize(
    ("header", "cells", "unused"),
    [
        ("from,to", "1,2", ["from", "to"]),
        ("clip_start,clip_end", "1,2", ["clip_start", "clip_end"]),
        ("timestamp", "0:01:02", ["timestamp"]),
        ("start,end,duration", "1,2,5", ["duration"]),
        ("start,end,duration", "1,2,1", []),
        ("segStart,segEnd", "1,2", ["segstart", "segend"]),
        ("stime,etime", "1,2", ["stime", "etime"]),
        ("Anfangszeit - ss.msec", "1.5", ["anfangszeit - ss.msec"]),
        ("start,length", "1,2", ["length"]),
        ("start,utt_duration", "1,2", ["utt_duration"]),
        ("start,end,length", "1,2,9", []),
        ("age,mmse", "71,24", []),
        ("age_at_onset,disease_duration,time_to_diagnosis", "61,7,2", []),
        ("start_date,years from onset", "2020-01-02,3", []),
    ],
)
def test_a_column_that_looks_like_times_and_is_not_used_is_named(tmp_path, header, cells, unused):
    found = read(table(tmp_path, header, cells)).warnings
    assert [warning.split("'")[1] for warning in found] == unused


@pytest.mark.parametrize(
    ("header", "cell"),
    [("onset", "61"), ("onset time", "14:30"), ("onset_ms", "650"), ("onset (minutes)", "90")],
)
def test_an_onset_alone_is_not_a_start(tmp_path, header, cell):
    found = read(table(tmp_path, header, cell))
    assert [(row.start, row.end) for row in found.rows] == [(None, None)]
    assert [warning.split("'")[1] for warning in found.warnings] == [header]


@pytest.mark.parametrize("other", ["duration", "offset", "onset_time"])
def test_a_column_that_contradicts_start_and_end_fills_in_neither(tmp_path, other):
    found = read(table(tmp_path, f"start,end,{other}", "1,3,5", ",4,2", "2,,6", ",,7")).rows
    assert [(row.start, row.end) for row in found] == [(1, 3), (None, 4), (2, None), (None, None)]


@pytest.mark.parametrize(("duration", "rows"), [(3.2, None), (1, [2])])
def test_a_duration_alone_is_checked_against_the_recording(tmp_path, duration, rows):
    record(tmp_path / "a.wav", 3)
    path = table(tmp_path, "duration", duration)
    assert [(row.start, row.end) for row in read(path).rows] == [(None, None)]
    report = json.loads(fcpfl("check", path, "--json").stdout)
    assert {w["kind"]: w["rows"] for w in report["warnings"]}.get("unused times") == rows


def test_a_common_voice_table_works_as_delivered(tmp_path):
    clips = [record(tmp_path / f"clips/common_voice_en_{n}.mp3", 1, 200 * n) for n in (1, 2)]
    header = "client_id\tpath\tsentence\tup_votes\tdown_votes\tage\tgender\taccents\tlocale"
    texts = ['"Pour the tea," she said.', 'He said "no']
    lines = [
        f"ab{n}\t{clip.name}\t{text}\t2\t0\ttwenties\t\t\ten"
        for n, (clip, text) in enumerate(zip(clips, texts, strict=True))
    ]
    found = read(write(tmp_path / "validated.tsv", "\n".join([header, *lines])))
    assert [(row.audio, row.text) for row in found.rows] == list(zip(clips, texts, strict=True))
    assert found.warnings == []
