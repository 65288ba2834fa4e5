import itertools
import json
import shutil

import numpy as np
import pytest
import soundfile
from flwr.app import Message

from fcpfl_app.base.errors import InputError, RunError
from fcpfl_app.coordinator import progress, run_folder
from fcpfl_app.protocol import wire
from fcpfl_app.protocol.messages import Envelope
from fcpfl_app.protocol.recognition import TrainRequest
from tests.builders import RATE, rows_of, silence, tone, write_manifest
from tests.checks import distance
from tests.conftest import Finished
from tests.grid import LocalGrid


def test_training_lowers_the_errors_and_sites_add_up(plain):
    before, after = (plain.results["methods"][name] for name in ("pretrained", "fcpfl"))
    assert 0 < after["wer"] < before["wer"] < 1, (after["history"], before["wer"])
    assert list(after["sites"]) == ["north", "south", "west"]
    for key in ("errors", "words"):
        assert after[key] == sum(site[key] for site in after["sites"].values())
    assert after["wer"] == after["errors"] / after["words"]
    assert [entry["round"] for entry in after["history"]] == [0, 1, 2]
    assert after["bytes_up"] > 2 * sum(v.nbytes for m in plain.models() for v in m.values())
    usage = after["clustering"]
    assert usage["stable"] + usage["boundary"] + usage["unused"] == 27


def test_test_texts_change_the_score_and_nothing_else(study, corpus, plain, tmp_path):
    rows = [{**r, "text": "A" if r["split"] != "train" else r["text"]} for r in rows_of(corpus)]
    run = study(write_manifest(tmp_path / "m.csv", rows))
    assert distance(run.models(), plain.models()) == 0
    assert run.results["methods"]["fcpfl"]["words"] == 12


def test_missing_sites_and_splits_are_assigned_and_saved(study, corpus, tmp_path):
    rows = [{key: row[key] for key in ("audio", "speaker", "text")} for row in rows_of(corpus)]
    run = study(write_manifest(tmp_path / "m.csv", rows), features="auto", clusters="auto")
    saved = json.loads((run.folder / "assignment.json").read_text())["rows"]
    tested = [rows[entry["row"] - 2] for entry in saved if entry["split"] == "test"]
    assert run.results["methods"]["fcpfl"]["words"] == sum(len(r["text"].split()) for r in tested)


def test_unusable_rows_are_counted_and_hard_test_rows_stay(study, corpus, tmp_path):
    extra = []
    for split, text in itertools.product(("train", "test"), ("B", "ABCDE", "Z", "...", "A")):
        name, wave = f"{len(extra)}.wav", tone(200 + 20 * len(extra), 0.05)
        soundfile.write(tmp_path / name, silence(1) if text == "B" else wave, RATE)
        extra.append(
            {"audio": name, "speaker": split, "text": text, "site": "west", "split": split}
        )
    extra.append({**extra[-1], "audio": "gone.wav"})
    results = study(write_manifest(tmp_path / "m.csv", rows_of(corpus) + extra)).results
    west = results["protocol"]["sites"]["west"]
    assert west["left_out"] == {
        "silent": 2,
        "too short for its text": 2,
        "outside the alphabet": 1,
        "no text": 1,
        "missing": 1,
    }
    assert west["splits"]["train"]["utterances"] == 9 + 1
    assert results["methods"]["fcpfl"]["sites"]["west"]["utterances"] == 4 + 3


def dropping(site, after):
    seen = []

    def meddle(task, reply):
        if isinstance(task.body, TrainRequest) and task.body.site == site:
            seen.append(task)
            return reply if len(seen) <= after else None
        return reply

    return meddle


def test_a_resumed_run_ends_as_an_unbroken_one(study, corpus, plain, tmp_path):
    with pytest.raises(RunError, match="No answer came from 'south'"):
        study(out=tmp_path, grid=LocalGrid.simulating(corpus, meddle=dropping("south", after=1)))
    assert "south" in progress.read_status(tmp_path).error
    resumed = study(out=tmp_path, resume=True)
    assert len(resumed.grid.tasks(TrainRequest)) == 3
    assert distance(resumed.models(), plain.models()) == 0
    for key in ("errors", "ci95", "history"):
        assert resumed.results["methods"]["fcpfl"][key] == plain.results["methods"]["fcpfl"][key]


@pytest.mark.slow
def test_a_finished_run_can_take_more_rounds(study, plain, tmp_path):
    study(out=tmp_path, rounds=1)
    assert distance(study(out=tmp_path, resume=True).models(), plain.models()) == 0
    assert not study(out=tmp_path, resume=True).grid.tasks(TrainRequest)


def test_a_run_is_neither_overwritten_nor_resumed_as_another(study, corpus, tmp_path):
    out = tmp_path / "run"
    before = study(out=out, method="finetuned").results
    with pytest.raises(InputError, match="already holds a run"):
        study(out=out)
    with pytest.raises(InputError, match="has seed = 0, not 5"):
        study(out=out, resume=True, seed=5)
    rows = rows_of(corpus)
    rows[-1]["text"] = "A"
    with pytest.raises(InputError, match=r"changed since .* site west"):
        study(write_manifest(tmp_path / "m.csv", rows), out=out, resume=True)
    with pytest.raises(InputError, match="not empty and holds no run"):
        study(out=tmp_path)
    with run_folder.locked(out), pytest.raises(InputError, match="Another run"):
        study(out=out, resume=True)
    assert json.loads((out / "results.json").read_text()) == before


def test_an_update_that_is_not_finite_is_never_averaged(study, corpus):
    def poison(task, reply):
        if isinstance(task.body, TrainRequest) and task.body.site == "west":
            envelope = wire.unpack(reply.content)
            bad = {c: {k: v * np.nan for k, v in m.items()} for c, m in envelope.parts.items()}
            return Message(content=wire.pack(Envelope(envelope.body, bad)), metadata=reply.metadata)
        return reply

    with pytest.raises(RunError, match="'west' sent weights that are misshapen or not finite"):
        study(grid=LocalGrid.simulating(corpus, meddle=poison))


def test_time_left_follows_the_measured_pace(tmp_path, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: now[0])
    monkeypatch.setattr(progress.time, "time", lambda: now[0])
    meter = progress.Progress(tmp_path)
    meter.plan({"cached": 500, "a": 10, "b": 30})
    with meter.step("cached", "", may_be_cached=True):
        pass
    with meter.step("a", "") as reached:
        now[0] = 10
        reached(0.5)
        assert progress.read_status(tmp_path).ends_at == 80
        now[0] = 30
    with meter.step("b", ""):
        assert progress.read_status(tmp_path).ends_at == 120


@pytest.mark.parametrize("store", ["fcpfl/repeat-1", "warm-up-*"])
def test_a_checkpoint_without_its_weights_is_named_with_the_cure(study, plain, tmp_path, store):
    out = shutil.copytree(plain.folder, tmp_path / "run")
    for path in out.glob(f"checkpoints/{store}/round-*/*.safetensors"):
        path.unlink()
    with pytest.raises(InputError, match=r"model-0.safetensors is missing .* to train it anew"):
        study(out=out, resume=True, methods="fedavg" * store.startswith("warm"))
    assert distance(Finished(out, None).models(), plain.models()) == 0


@pytest.mark.parametrize("method", ["fcpfl", "weighted"])
def test_sites_without_a_usable_train_row_are_told_the_real_cause(study, corpus, tmp_path, method):
    rows = rows_of(corpus)
    for row in (row for row in rows if row["split"] == "train" and row["site"] != "server"):
        row["text"] = ""
    with pytest.raises(InputError, match=r"No site has a usable train row .*27 no text"):
        study(write_manifest(tmp_path / "m.csv", rows), method=method)


def test_a_speaker_minimum_that_stops_all_training_is_named(study, corpus, tiny, tmp_path):
    rows = [{**r, "split": r["split"].replace("dev", "test")} for r in rows_of(corpus)]
    manifest = write_manifest(tmp_path / "m.csv", rows)
    shared = {"manifest": str(manifest), "min-speakers": 4, "backbones": str(tiny)}
    grid = LocalGrid([{"site": site, **shared} for site in ("north", "south")], {})
    with pytest.raises(InputError, match="train rows of north, south come from too few speakers"):
        study(manifest, grid=grid)
