"""Models that travel in parts give what they give at once."""

from collections import Counter

import numpy as np
import pytest

from fcpfl_app.base.errors import RunError
from fcpfl_app.coordinator.recognition import shipping
from fcpfl_app.protocol.messages import Train
from tests.checks import distance


@pytest.fixture
def one_at_a_time(monkeypatch):
    monkeypatch.setattr(shipping, "IN_FLIGHT_BYTES", 1)
    monkeypatch.setattr(shipping, "_FEWEST_SITES", 1)


def test_thirty_sites_get_each_of_nine_models_once_within_the_limit():
    model, sites = {"w": np.zeros(2_700_000, "f")}, [f"site{n}" for n in range(30)]
    sent = [
        [(site, cluster) for site in wave for cluster in clusters]
        for clusters in shipping.shipments(model, 9, len(sites), whole=False)
        for wave in shipping.waves(sites, model)
    ]
    assert sorted(pair for pairs in sent for pair in pairs) == sorted(
        (site, cluster) for site in sites for cluster in range(9)
    )
    assert max(map(len, sent)) * model["w"].nbytes <= shipping.IN_FLIGHT_BYTES


def test_waves_change_no_model_and_no_score(study, request):
    keys = {"methods": "fcpfl,fcpfl-plus,local,fltac", "rounds": 1}
    whole = study(**keys)
    request.getfixturevalue("one_at_a_time")
    parts = study(**keys)
    assert parts.results["protocol"]["exchanges"] > 2 * whole.results["protocol"]["exchanges"]
    for name in keys["methods"].split(","):
        assert distance(parts.models(name), whole.models(name)) == 0
        for key in ("errors", "ci95", "dev_wer"):
            assert parts.results["methods"][name][key] == whole.results["methods"][name][key]


def test_a_silent_site_is_not_asked_again_in_that_round(study, federation, one_at_a_time):
    def meddle(task, reply):
        return None if isinstance(task.body, Train) and task.body.site == "north" else reply

    def asked(grid):
        run = study(grid=grid, method="cbfl", rounds=2)
        return Counter(task.body.site for task in run.grid.tasks(Train))

    usual = asked(federation())
    assert usual["north"] > 2
    assert asked(federation(meddle)) == {**usual, "north": 2}


def test_failures_in_separate_waves_add_up_against_the_quorum(study, federation, one_at_a_time):
    def silent(*sites):
        return federation(
            lambda task, reply: (
                None if isinstance(task.body, Train) and task.body.site in sites else reply
            )
        )

    assert study(grid=silent("north"), method="weighted", rounds=1).results["incidents"]
    with pytest.raises(RunError, match="leaves 1 of a quorum of 2"):
        study(grid=silent("north", "west"), method="weighted", rounds=1)
