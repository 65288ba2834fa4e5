import subprocess
import sys

import numpy as np
import pytest

from fcpfl_app.base.errors import RunError
from fcpfl_app.clustering import fitting
from fcpfl_app.clustering.queries import CentresQuery
from fcpfl_app.clustering.router import ClusteringError
from fcpfl_app.features.names import ACOUSTIC
from tests.clustering.parties import CATALOGUE, KINDS, Parties, planted

FEATURES = planted(0, np.arange(150) % 3 / 2)
NAMED = {"features": ("voiced-rate", "energy-mean"), "clusters": 3}


@pytest.fixture(scope="module")
def pooled():
    parties = Parties(FEATURES)
    return parties, parties.fit(KINDS)


def test_the_short_search_takes_12_exchanges_and_finds_the_same_clusters(pooled):
    parties = Parties(FEATURES)
    short, long = parties.fit(KINDS, short=True)["fuzzy"].router, pooled[1]["fuzzy"].router
    assert len(parties.questions) <= fitting.SHORT.exchanges == 12
    assert (set(short.features), short.clusters) == (set(long.features), long.clusters)


def test_every_router_is_fitted_in_34_exchanges(pooled):
    parties, found = pooled
    assert len(parties.questions) <= fitting.LONG.exchanges == 34
    assert len({clustering.router.clusters for clustering in found.values()}) == 1
    assert found["selected"].router.blocks == found["fuzzy"].router.blocks
    assert [found[kind].router.features for kind in KINDS[2:]] == [["embedding"], ["chardiv"]]


def test_dealing_and_row_order_change_nothing(pooled):
    random = np.random.default_rng(0)
    order = random.permutation(150)
    shuffled = {name: values[order] for name, values in FEATURES.items()}
    for kind, dealt in Parties(shuffled, random.integers(3, size=150)).fit(KINDS).items():
        ours, theirs = dealt.router, pooled[1][kind].router
        assert (ours.features, ours.fuzzifier) == (theirs.features, theirs.fuzzifier)
        assert ours.threshold == pytest.approx(theirs.threshold)
        expected = theirs.memberships(FEATURES, 150)
        assert ours.memberships(FEATURES, 150) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("kind", ["fuzzy", "embedding"])
def test_a_router_does_not_depend_on_the_others(pooled, kind):
    assert Parties(FEATURES).fit([kind]) == {kind: pooled[1][kind]}


def test_named_features_cost_fewer_exchanges_and_no_backbone():
    parties = Parties(FEATURES)
    parties.fit(**NAMED)
    assert len(parties.questions) <= 17
    assert {name for question in parties.questions for name in question.features} <= set(ACOUSTIC)


def test_no_start_is_an_utterance():
    parties, starts = Parties(FEATURES), []

    def ask(question, given):
        if isinstance(question.queries[0], CentresQuery) and not starts:
            starts.extend(given["0.centres"])
        return parties(question, given)

    settings = fitting.Settings(
        **NAMED, max_clusters=4, fuzzifier=None, threshold=None, seed=0, blended_on=()
    )
    router = fitting.fit(ask, settings, ["fuzzy"], CATALOGUE)["fuzzy"].router
    points = np.hstack([block.place(FEATURES[block.name]) for block in router.blocks])
    assert np.linalg.norm(points[:, None] - starts, axis=2).min() > 1e-4
    with pytest.raises(RunError, match="not those that were asked for"):
        fitting.fit(lambda question, given: {}, settings, ["fuzzy"], CATALOGUE)


@pytest.mark.parametrize("seed", range(3))
def test_a_fuzzifier_near_one_gives_the_hard_router(seed):
    found = Parties(FEATURES).fit(KINDS[:2], **NAMED, fuzzifier=1.00001, seed=seed)
    soft, hard = (found[kind].router.memberships(FEATURES, 150) for kind in KINDS[:2])
    assert soft == pytest.approx(hard, abs=1e-9)


def test_one_cluster_takes_everything():
    for found in Parties(FEATURES).fit(KINDS, features=("mfcc",), clusters=1).values():
        assert (found.router.valid(found.router.memberships(FEATURES, 150)) == 1).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"clusters": 999}, "too few for 999 clusters"),
        ({"threshold": 1.0}, "No membership reaches"),
        ({"features": ("f0-std",)}, "f0-std is undefined"),
    ],
)
def test_settings_that_cannot_work_are_refused(changes, message):
    with pytest.raises(ClusteringError, match=message):
        Parties(FEATURES | {"f0-std": np.full((150, 1), np.nan)}).fit(**NAMED | changes)


def test_a_party_needs_no_heavy_library():
    code = "import sys, fcpfl_app.clustering.answers; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "flwr", "scipy", "sklearn"} & set(loaded)
