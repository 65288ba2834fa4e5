import json
import shutil
from functools import partial

import numpy as np
import pytest
import soundfile
import srt
from praatio import textgrid

from fcpfl_app import load
from fcpfl_app.recognition import transcriber
from tests.builders import RATE, rows_of, silence, write_manifest
from tests.cli.in_process import fcpfl


@pytest.fixture(scope="module")
def transcribe(plain):
    return partial(fcpfl, "transcribe", plain.folder / "model", "--no-vad")


@pytest.fixture
def folder(corpus, tmp_path):
    names = ["a.wav", "deep/a.wav", "deep/b.wav", "deep/b.flac", "deep/._b.wav"]
    for name, row in zip(names, rows_of(corpus), strict=False):
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(row["audio"], tmp_path / "in" / name)
    (tmp_path / "in/deep/up").symlink_to(tmp_path / "in")
    (tmp_path / "in/notes.txt").write_text("not a recording")
    return tmp_path / "in"


def test_batches_give_what_single_files_give_in_order(plain, transcribe, corpus, monkeypatch):
    monkeypatch.setattr(transcriber, "_BATCHES_AT_ONCE", 1.25)  # 20 seconds
    lines = [json.loads(line) for line in transcribe(corpus, "--json").stdout.splitlines()]
    rows, model = rows_of(corpus), load(plain.folder / "model", vad=False)
    assert [(x["row"], x["audio"]) for x in lines] == [
        (n, r["audio"]) for n, r in enumerate(rows, 2)
    ]
    for line in lines[::4]:
        alone = model.transcribe(line["audio"])
        assert line["text"] == alone.text == " ".join(word["text"] for word in line["words"])
        assert [w["confidence"] for w in line["words"]] == pytest.approx(
            [word.confidence for word in alone.words], abs=1e-3
        )


def test_a_folder_gives_a_file_for_each_recording_and_a_bad_one_costs_no_other(
    transcribe, folder, tmp_path
):
    (folder / "broken.wav").write_bytes(b"RIFF")
    done = transcribe(folder, "--format", "srt", "--out", out := tmp_path / "out")
    assert done.returncode == 2 and "broken.wav" in done.stderr
    found = {str(path.relative_to(out)): path for path in out.rglob("*.srt")}
    assert found.keys() == {"a.srt", "deep/a.srt", "deep/b.wav.srt", "deep/b.flac.srt"}
    cues = srt.parse(found["deep/a.srt"].read_text())
    assert " ".join(c.content for c in cues) == transcribe(folder / "deep/a.wav").stdout.strip()


def test_a_manifests_rows_keep_the_recordings_clock_and_need_no_text(transcribe, corpus, tmp_path):
    wave = soundfile.read(first := rows_of(corpus)[0]["audio"])[0]
    soundfile.write(tmp_path / "visit.wav", np.r_[silence(3), wave, silence(1), wave], RATE)
    starts = {"Ann": 3, "Bo": 4 + len(wave) / RATE}
    rows = [
        {"audio": "visit.wav", "speaker": name, "start": start, "end": start + len(wave) / RATE}
        for name, start in starts.items()
    ]
    out = tmp_path / "visit.TextGrid"
    transcribe(write_manifest(tmp_path / "m.csv", rows), "--format", "textgrid", "--out", out)
    alone = [word["start"] for word in json.loads(transcribe(first, "--json").stdout)["words"]]
    assert alone
    for name, start in starts.items():
        entries = textgrid.openTextgrid(out, False).getTier(f"{name} - words").entries
        assert [entry.start - start for entry in entries] == pytest.approx(alone, abs=2e-3)


def test_mistakes_are_named_and_nothing_is_overwritten(transcribe, folder, tmp_path):
    (taken := tmp_path / "taken.srt").write_text("mine")
    (empty := tmp_path / "empty").mkdir()
    one = folder / "a.wav"
    for arguments, message in [
        ((one, "--format", "srt", "--out", taken), "already exists"),
        ((one, "--out", taken), "already exists"),
        ((folder, "--format", "vtt", "--out", empty), "already exists"),
        ((folder, "--format", "vtt"), "Add --out"),
        ((folder, "--format", "vtt", "--out", tmp_path / "all.vtt"), "is one file"),
        ((one, "--format", "srt", "--json"), "two formats"),
        ((one, "--format", "str"), "srt"),
        ((empty,), "holds no recordings"),
    ]:
        done = transcribe(*arguments)
        assert (done.returncode, message in done.stderr) == (2, True), done.stderr
    assert taken.read_text() == "mine"


def test_silence_says_why_it_has_no_words(plain, tmp_path):
    soundfile.write(tmp_path / "a.wav", silence(1), RATE)
    done = fcpfl("transcribe", plain.folder / "model", tmp_path / "a.wav")
    assert (done.returncode, done.stdout) == (0, "\n") and "--no-vad" in done.stderr
