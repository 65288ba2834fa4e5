import json

import numpy as np
import pytest
import soundfile

from fcpfl_app.base.cache import Cache
from fcpfl_app.corpus.manifest import read_manifest
from fcpfl_app.recognition.usable import ENGLISH, usable_rows
from tests.cli.in_process import fcpfl
from tests.corpus.sounds import imported, pitch, record, refusal, sine, write

LEFT, RIGHT = sine(400, 2), sine(900, 2)


def stereo(path, left=LEFT, right=RIGHT):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.stack([left, right], axis=1), 16_000)
    return path


def manifest(folder, *channels):
    rows = "".join(f"a.wav,p{n},yes,{channel}\n" for n, channel in enumerate(channels))
    return write(folder / "m.csv", f"audio,speaker,text,channel\n{rows}")


def heard(rows, cache=None):
    return [pitch(u.clip.read()) for u in usable_rows(rows, cache, ENGLISH).usable]


def checked(path):
    report = json.loads(fcpfl("check", path, "--json", "--site", "a").stdout)
    return report, {warning["kind"]: warning["rows"] for warning in report["warnings"]}


@pytest.mark.parametrize(
    "names", [("left", "right"), ("L", "R"), (1, 2), (0, 1), ("A", "B"), ("ch1", "ch2"), (1.0, 2.0)]
)
def test_a_row_takes_its_channel(tmp_path, names):
    stereo(tmp_path / "a.wav")
    assert heard(read_manifest(manifest(tmp_path, *names))) == [400, 900]


def test_two_channels_of_a_file_share_nothing_in_the_cache(tmp_path):
    stereo(tmp_path / "a.wav")
    rows, cache = read_manifest(manifest(tmp_path, 1, 2)), Cache(tmp_path / "cache", 10**9)
    for _ in ("empty", "filled"):
        left, right = (u.clip for u in usable_rows(rows, cache, ENGLISH).usable)
        assert left.key != right.key
        assert left.sound != right.sound


@pytest.mark.parametrize("other", ["3", "centre"])
def test_a_channel_that_the_recording_lacks_is_not_guessed(tmp_path, other):
    stereo(tmp_path / "a.wav")
    (left_out,) = checked(manifest(tmp_path, "left", other))[0]["excluded"]
    assert left_out["row"] == 3
    assert "has 2 channels" in left_out["detail"]


def test_rs_missing_value_is_an_empty_cell(tmp_path):
    assert [row.channel for row in read_manifest(manifest(tmp_path, "left", "NA"))] == [1, None]


def test_a_column_that_names_no_channel_is_something_to_group_by(tmp_path):
    stereo(tmp_path / "a.wav")
    (row,) = read_manifest(manifest(tmp_path, "telephone"))
    assert (row.channel, row.others) == (None, {"channel": "telephone"})
    assert "channel column" in checked(tmp_path / "m.csv")[1]


def test_different_people_are_warned_of_until_each_has_a_channel(tmp_path):
    stereo(tmp_path / "a.wav")
    assert checked(manifest(tmp_path, ""))[1]["channels differ"] == [2]
    assert "channels differ" not in checked(manifest(tmp_path, "left", "right"))[1]


def test_people_who_take_turns_are_found_across_the_rows_of_a_recording(tmp_path):
    stereo(tmp_path / "a.wav", np.append(LEFT, 0.05 * RIGHT), np.append(0.05 * LEFT, RIGHT))
    table = "audio,speaker,text,start,end\na.wav,ann,yes,0,2\na.wav,bob,no,2,4"
    assert checked(write(tmp_path / "m.csv", table))[1]["channels differ"] == [2, 3]


@pytest.mark.parametrize("right", [LEFT, 0.4 * np.roll(LEFT, 3), 0 * LEFT])
def test_one_voice_gets_no_warning(tmp_path, right):
    stereo(tmp_path / "a.wav", right=right + np.random.default_rng(0).normal(0, 1e-3, len(LEFT)))
    assert not [kind for kind in checked(manifest(tmp_path, ""))[1] if "channel" in kind]


@pytest.mark.parametrize("gain", [-1, -0.8])
def test_channels_that_cancel_are_named_as_the_cause(tmp_path, gain):
    stereo(tmp_path / "a.wav", right=gain * LEFT)
    assert checked(manifest(tmp_path, ""))[1]["channels cancel"] == [2]
    (one,) = usable_rows(read_manifest(manifest(tmp_path, "left")), None, ENGLISH).usable
    assert one.clip.read().std() == pytest.approx(0.21, abs=0.005)


def test_samples_that_would_overflow_when_mixed_are_corrupt(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.full((16_000, 2), 3e38), 16_000, "FLOAT")
    assert usable_rows(read_manifest(manifest(tmp_path, "")), None, ENGLISH).counts == {
        "corrupt": 1
    }


def test_the_right_channel_of_a_mono_recording_is_warned_of(tmp_path):
    record(tmp_path / "a.wav")
    assert checked(manifest(tmp_path, "right"))[1]["one channel"] == [2]


def kaldi(folder, **files):
    stereo(folder / "a.wav")
    usual = {"wav.scp": "r a.wav", "text": "u yes\nv no", "utt2spk": "u ann\nv bob"}
    for name, text in (usual | {k.replace("scp", "wav.scp"): v for k, v in files.items()}).items():
        write(folder / name, text)
    return folder


@pytest.mark.parametrize(
    "files",
    [
        {"segments": "u r 0 1 0\nv r 1 2 1"},
        {"segments": "u r 0 1 A\nv r 1 2 B"},
        {"scp": "u a.wav\nv a.wav", "reco2file_and_channel": "u a A\nv a B"},
        {"scp": "u sph2pipe -f wav -p -c 1 a.wav |\nv /bin/sph2pipe -f wav -p -c 2 a.wav |"},
        {"scp": "u sox a.wav -t wav - remix 1 |\nv sox a.wav -t wav - remix 2 |"},
    ],
)
def test_kaldis_own_statement_of_channels_is_honoured(tmp_path, files):
    rows, _ = imported("kaldi", kaldi(tmp_path / "in", **files), tmp_path / "m.csv")
    assert [row.speaker for row in rows] == ["ann", "bob"]
    assert heard(rows) == [400, 900]


def test_an_invisible_character_is_no_speaker(tmp_path):
    source = kaldi(tmp_path / "in", segments="u r 0 1\nv r 1 2", utt2spk="u ann\nv \ufeff")
    assert imported("kaldi", source, tmp_path / "m.csv")[1]["reasons"] == {"no speaker": 1}


def test_an_import_is_told_each_speakers_channel(tmp_path):
    source = kaldi(tmp_path / "in", segments="u r 0 1\nv r 1 2")
    _, report = imported("kaldi", source, tmp_path / "mixed.csv")
    assert any("--channel ann=left,bob=right" in note for note in report["notes"])
    rows, _ = imported("kaldi", source, tmp_path / "m.csv", "--channel", "Ann=right,bob=left")
    assert heard(rows) == [900, 400]
    rows, _ = imported("kaldi", source, tmp_path / "all.csv", "--channel", "right")
    assert [row.channel for row in rows] == [2, 2]


@pytest.mark.parametrize(
    ("option", "message"),
    [("middle", "has 'middle'"), ("eve=left", "no row's speaker"), ("ann=1,ann=2", "two channels")],
)
def test_a_wrong_channel_option_is_refused(tmp_path, option, message):
    source = kaldi(tmp_path / "in", segments="u r 0 1\nv r 1 2")
    out = tmp_path / "m.csv"
    assert message in refusal("import", "kaldi", source, "--out", out, "--channel", option)
    assert not out.exists()


def test_another_channel_of_a_recording_may_be_appended(tmp_path):
    source, out = kaldi(tmp_path / "in", segments="u r 0 1\nv r 1 2"), tmp_path / "m.csv"
    imported("kaldi", source, out, "--channel", "left")
    again = ("import", "kaldi", source, "--out", out, "--append", "--channel", "left")
    assert "already has" in refusal(*again)
    rows, _ = imported("kaldi", source, out, "--append", "--channel", "right", "--prefix", "x")
    assert [row.channel for row in rows] == [1, 1, 2, 2]


def test_two_people_may_share_their_times_if_each_has_a_channel(tmp_path):
    stereo(tmp_path / "a.wav")
    tiers = "".join(f'"IntervalTier"\n"{name}"\n0\n2\n1\n0\n2\n"yes"\n' for name in ("ann", "bob"))
    head = 'File type = "ooTextFile"\nObject class = "TextGrid"\n\n0\n2\n<exists>\n2\n'
    source = write(tmp_path / "a.TextGrid", head + tiers)
    options = ("--tier", "ann,bob", "--speaker", "tier", "--channel", "ann=left,bob=right")
    rows, _ = imported("textgrid", source, tmp_path / "m.csv", *options)
    assert heard(rows) == [400, 900]
