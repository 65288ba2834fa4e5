"""Models that travel in parts give what they give at once."""

from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

from fcpfl_app.base.errors import RunError
from fcpfl_app.clustering.router import Router
from fcpfl_app.coordinator import waves
from fcpfl_app.coordinator.recognition import shipping
from fcpfl_app.coordinator.recognition.model import FederatedModel
from fcpfl_app.protocol import wire
from fcpfl_app.protocol.messages import Acknowledgement, Envelope
from fcpfl_app.protocol.recognition import TrainRequest
from fcpfl_app.recognition.layout import Layout
from tests.checks import distance


@pytest.fixture
def one_at_a_time(monkeypatch):
    monkeypatch.setattr(waves, "IN_FLIGHT_BYTES", 1)
    monkeypatch.setattr(waves, "SMALLEST_WAVE", 1)


def test_thirty_sites_get_each_of_nine_models_once_within_the_limit(monkeypatch):
    layout = Layout(router=Router(centres=[[0]] * 9), owners=("cluster",))
    model = FederatedModel.starting_from(layout, {"w": np.zeros(2_700, "f")})
    monkeypatch.setattr(waves, "IN_FLIGHT_BYTES", 200_000)
    spec, sites = SimpleNamespace(tuning="lora"), [f"site{n}" for n in range(30)]
    messages = (
        SimpleNamespace(content=wire.pack(Envelope(Acknowledgement(site=each.site), each.parts)))
        for each in shipping.whole_model(model, spec, sites, ())
    )
    sent = [
        [(site, part.number) for site, m in wave.items() for part in wire.unpack(m.content).parts]
        for wave in waves.in_waves(messages)
    ]
    assert sorted(pair for pairs in sent for pair in pairs) == sorted(
        (site, cluster) for site in sites for cluster in range(9)
    )
    assert 150_000 < max(map(len, sent)) * 4 * 2_700 <= 200_000


@pytest.mark.slow
def test_waves_change_no_model_and_no_score(study, request):
    keys = {"methods": "fcpfl,fcpfl-plus,local,fltac", "rounds": 1, "method": "local"}
    whole = study(**keys)
    request.getfixturevalue("one_at_a_time")
    parts = study(**keys)
    assert parts.results["protocol"]["exchanges"] > 2 * whole.results["protocol"]["exchanges"]
    for name in keys["methods"].split(","):
        kept = None if name == "local" else name  # the sites hold those of local
        assert distance(parts.models(kept), whole.models(kept)) == 0
        for key in ("errors", "ci95", "dev_wer"):
            assert parts.results["methods"][name][key] == whole.results["methods"][name][key]


@pytest.mark.slow
def test_a_silent_site_is_not_asked_again_in_that_round(study, federation, one_at_a_time):
    def meddle(task, reply):
        return None if isinstance(task.body, TrainRequest) and task.body.site == "north" else reply

    def asked(grid):
        run = study(grid=grid, method="cbfl", rounds=2)
        return Counter(task.body.site for task in run.grid.tasks(TrainRequest))

    usual = asked(federation())
    assert usual["north"] > 2
    assert asked(federation(meddle)) == {**usual, "north": 2}


def test_failures_in_separate_waves_add_up_against_the_quorum(study, federation, one_at_a_time):
    def silent(*sites):
        return federation(
            lambda task, reply: (
                None if isinstance(task.body, TrainRequest) and task.body.site in sites else reply
            )
        )

    assert study(grid=silent("north"), method="weighted", rounds=1).results["incidents"]
    with pytest.raises(RunError, match="leaves 1 of a quorum of 2"):
        study(grid=silent("north", "west"), method="weighted", rounds=1)
