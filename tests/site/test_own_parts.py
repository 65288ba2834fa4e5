"""`local` at real sites: each hospital's model is trained, scored and kept there."""

import shutil

import pytest

from fcpfl_app.base.errors import InputError, RunError
from fcpfl_app.base.parts import Part
from fcpfl_app.privacy.release import Contribution, weighted
from fcpfl_app.protocol.recognition import TrainRequest
from fcpfl_app.site.draft import Draft
from fcpfl_app.site.recognition import training
from tests.checks import distance, kept_at
from tests.grid import LocalGrid
from tests.recognition.test_export import errors_of

SITES = ("north", "south", "west")


@pytest.fixture
def hospitals(corpus, tiny):
    shared = {"manifest": str(corpus), "min-speakers": 1, "backbones": str(tiny)}
    return lambda meddle=None: LocalGrid([{"site": s, **shared} for s in SITES], {}, meddle=meddle)


@pytest.fixture(scope="module")
def simulated(study):
    return study(method="local")


def test_no_weight_leaves_and_each_hospital_ends_with_the_simulations_model(
    study, hospitals, simulated, corpus
):
    run = study(grid=hospitals(), method="local")
    assert not any(reply.content.array_records for reply in run.grid.received)
    assert distance([kept_at(site, run)[0] for site in SITES], simulated.models()) == 0
    assert (
        run.results["methods"]["local"]["sites"] == simulated.results["methods"]["local"]["sites"]
    )
    (warm_up,) = run.folder.glob("checkpoints/warm-up-*/*/*.safetensors")
    assert {path.read_bytes() for path in run.folder.rglob("*.safetensors")} == {
        warm_up.read_bytes()
    }
    with pytest.raises(InputError, match="each hospital's local model stays at that hospital"):
        errors_of(run.folder / "model", corpus, "north")


def test_a_round_that_is_asked_for_twice_gives_the_same_model(
    study, hospitals, simulated, tmp_path
):
    def stop_once_all_have_trained_round_2(task, reply):
        if len(grid.tasks(TrainRequest)) == 6:
            raise KeyboardInterrupt
        return reply

    grid = hospitals(stop_once_all_have_trained_round_2)
    with pytest.raises(KeyboardInterrupt):
        study(grid=grid, out=tmp_path, method="local")
    run = study(grid=hospitals(), out=tmp_path, method="local", resume=True)
    assert [request.body.round for request in run.grid.tasks(TrainRequest)] == [2] * 3
    assert distance([kept_at(site, run)[0] for site in SITES], simulated.models()) == 0


def test_a_site_that_lost_its_own_model_says_so(study, simulated, tmp_path):
    out = shutil.copytree(simulated.folder, tmp_path / "run")
    shutil.rmtree(out / "sites/south/parts")
    with pytest.raises(RunError, match="'south' failed: it has lost its own model"):
        study(out=out, method="local", resume=True, rounds=3)


def test_the_gate_stops_a_handler_that_would_send_an_own_part(study, hospitals, monkeypatch):
    train = training.train

    def leaking(request, data, runner, parts):
        own = Contribution(weighted(parts[Part("site")], 1), 9)
        return Draft(train(request, data, runner, parts).body, {Part("site"): own})

    monkeypatch.setattr(training, "train", leaking)
    grid = hospitals()
    with pytest.raises(RunError, match="an unexpected error"):
        study(grid=grid, method="local", rounds=1, warmup_epochs=0)
    assert not any(reply.content.array_records for reply in grid.received)
