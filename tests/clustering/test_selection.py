import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import mutual_info_score

from fcpfl_app.clustering import scaling, selection
from fcpfl_app.clustering.exchanges import run
from fcpfl_app.clustering.router import Router, memberships
from fcpfl_app.clustering.space import Block
from tests.clustering.parties import PLANTED, Parties, planted


def test_equation_8():
    random = np.random.default_rng(0)
    column = random.normal(size=100)
    # Memberships in tenths are the same as ten hard-labelled copies of each utterance.
    tenths = np.array([random.multinomial(10, softmax([x, -x, 0])) for x in column])
    labels = np.concatenate([np.repeat([0, 1, 2], counts) for counts in tenths])
    ranks = column.argsort().argsort()
    expected = mutual_info_score(np.repeat(ranks // 20, 10), labels)
    joint = tenths.T / 10 @ np.eye(20)[ranks // 5]
    assert selection.weighted_information(joint) == pytest.approx(expected)


def lasso(points, degrees, penalty):
    """Eq. 9 by scikit-learn: an utterance appears once per cluster, weighted by membership."""
    model = LogisticRegression(
        C=1 / penalty, l1_ratio=1.0, solver="saga", tol=1e-6, max_iter=5000, random_state=0
    )
    labels = np.tile(np.arange(3), len(points))
    return model.fit(np.repeat(points, 3, axis=0), labels, degrees.ravel()).coef_


def test_equation_9_and_its_resamples():
    random = np.random.default_rng(0)
    points, centres = random.normal(size=(300, 5)), np.zeros((3, 5))
    centres[:, :2] = [[1, 0], [-1, 0.5], [0, -1]]
    features = {name: points[:, [index]] for index, name in enumerate("abcde")}
    blocks = [Block(name=name, mean=[0.0]) for name in features]
    labels = Router(blocks=blocks, centres=centres.tolist(), fuzzifier=1.2)
    algorithm = selection.regress(labels, list(features), 0.02, 300, 6)
    model = Parties(features, random.integers(3, size=300)).run(algorithm)
    found, degrees = model.minima(0.02, model.gradient[None])[0], memberships(points, centres, 1.2)
    assert found[:, :-1] == pytest.approx(lasso(points, degrees, 6.0), abs=1e-3)
    assert not found[:, 2:-1].any()
    refitted = [lasso(points[d], degrees[d], 6.0) for d in random.integers(300, size=(30, 300))]
    spread = np.linalg.norm(model.resampled(0.02, 0)[..., :-1].std(axis=0))
    assert spread == pytest.approx(np.linalg.norm(np.std(refitted, axis=0)), rel=0.3)


def test_the_first_step_for_some_predictors_is_part_of_that_for_all():
    features = {name: np.random.default_rng(n).normal(size=(50, 1)) for n, name in enumerate("abc")}
    scales = [run(scaling.measure(name, 1, standardise=True), Parties(features)) for name in "abc"]
    labels = Router(blocks=[s.block for s in scales], centres=np.eye(3).tolist(), fuzzifier=2.0)
    every, some = (
        run(selection.regress(labels, list(names), 0.01, 50, 1), Parties(features))
        for names in ("abc", "ac")
    )
    for name, values in vars(every.on(np.array([True, False, True, True]))).items():
        assert values == pytest.approx(getattr(some, name))


@pytest.mark.parametrize(
    ("seed", "dealing"), [(0, "central"), (1, "mixed"), (2, "a group to a site")]
)
def test_planted_features_are_selected_from_the_eleven(seed, dealing):
    speakers = np.arange(600) // 20
    sites = speakers // 10
    group = (sites == 0) if dealing == "a group to a site" else speakers % 2
    features = planted(seed, group)
    parties = Parties(features) if dealing == "central" else Parties(features, sites, speakers, 3)
    found = parties.fit(seed=seed)["fuzzy"]
    assert set(found.router.features) == PLANTED
    assert found.router.clusters == 2
    assert len(found.selection) == 11
    assert sum(evidence.frequency is not None for evidence in found.selection.values()) == 7
    assert sorted(found.profiles["word-rate"]) == pytest.approx([0, 4], abs=0.6)
