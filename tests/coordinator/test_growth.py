"""What keeps a large study's time and traffic down."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from baselines import METHODS
from fcpfl_app.base.errors import RunError
from fcpfl_app.config.layers import read_layer, resolve
from fcpfl_app.coordinator import waves
from fcpfl_app.protocol import wire
from fcpfl_app.protocol.messages import Envelope, ProgressReply
from fcpfl_app.site.recognition import checked, training
from fcpfl_app.speech.memory import WORKERS
from tests.builders import rows_of, write_manifest
from tests.checks import distance


@pytest.mark.parametrize("method", ["fcpfl-plus", "fltac"])
def test_updates_in_16_bits_halve_the_traffic_and_keep_the_model(study, method):
    keys = {"method": method, "rounds": 1, "lora_rank": 32}
    whole, half = (study(half_updates=on, **keys) for on in (False, True))
    sent = [run.results["methods"][method]["bytes_up"] for run in (whole, half)]
    assert 0.5 < sent[1] / sent[0] < 0.75  # names and shapes are much of so small a model
    zeros = [{name: 0 * value for name, value in model.items()} for model in whole.models(method)]
    moved = distance(whole.models(method), half.models(method))
    assert 0 < moved < 1e-3 * distance(whole.models(method), zeros)
    assert {value.dtype for value in half.models(method)[0].values()} == {np.dtype("f")}


def test_a_stored_run_keeps_its_batches_and_whole_updates(tmp_path):
    new = resolve([], METHODS)
    lines = [x for x in new.to_toml().splitlines() if not x.startswith(("half-up", "fill-gpu"))]
    (tmp_path / "config.toml").write_text("\n".join(lines))
    old = resolve([read_layer(tmp_path / "config.toml")], METHODS)
    assert (new.half_updates, new.fill_gpu) == (True, True)
    assert (old.half_updates, old.fill_gpu) == (False, False)


@pytest.mark.parametrize(("workers", "sizes"), [("1", [1] * 9), ("4", [7, 2]), (None, [5, 4])])
def test_a_wave_keeps_every_worker_busy(monkeypatch, workers, sizes):
    if workers:
        monkeypatch.setenv(WORKERS, workers)
    monkeypatch.setattr(waves, "IN_FLIGHT_BYTES", 0)
    sent = [
        SimpleNamespace(content=wire.pack(Envelope(ProgressReply(site=s, working=True))))
        for s in "abcdefghi"
    ]
    assert list(map(len, waves.in_waves(sent))) == sizes


def test_simulated_sites_check_their_common_manifest_once(study, corpus, tmp_path, monkeypatch):
    calls, check = [], checked.usable_rows
    monkeypatch.setattr(checked, "usable_rows", lambda *given: calls.append(1) or check(*given))
    study(write_manifest(tmp_path / "m.csv", rows_of(corpus)), method="weighted")
    assert len(calls) == 1


def test_a_recording_that_changes_during_a_run_still_stops_it(study, corpus, tmp_path, monkeypatch):
    rows, train = rows_of(corpus), training.train
    own = [row for row in rows if row["site"] != "server" and row["split"] == "train"]
    own[0]["audio"] = str(shutil.copy(own[0]["audio"], tmp_path / "own.wav"))

    def meddle(*given):
        shutil.copy(own[1]["audio"], own[0]["audio"])
        return train(*given)

    monkeypatch.setattr("fcpfl_app.site.recognition.training.train", meddle)
    with pytest.raises(RunError, match="manifest, audio or node config"):
        study(write_manifest(tmp_path / "m.csv", rows), method="weighted")
