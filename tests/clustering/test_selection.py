import numpy as np
import pytest
from scipy.special import softmax
from sklearn.metrics import mutual_info_score

from fcpfl_app.clustering import fitting, selection
from fcpfl_app.features.names import ELEVEN


def test_equation_8():
    random = np.random.default_rng(0)
    column = random.normal(size=100)
    # Memberships in tenths are the same as ten hard-labelled copies of each utterance.
    tenths = np.array([random.multinomial(10, softmax([x, -x, 0])) for x in column])
    labels = np.concatenate([np.repeat([0, 1, 2], counts) for counts in tenths])
    bins = column.argsort().argsort() // 20
    expected = mutual_info_score(np.repeat(bins, 10), labels)
    assert selection.weighted_information(column, tenths / 10) == pytest.approx(expected)


def test_equation_9():
    random = np.random.default_rng(0)
    points, penalty = random.normal(size=(150, 5)), 4.0
    degrees = softmax(points[:, :2] @ np.array([[2, -2, 0], [0, 1, -2]]), axis=1)
    found = selection.sparse_coefficients(points, degrees, penalty)
    weights, bias = np.zeros((3, 5)), np.zeros(3)
    for _ in range(5000):  # proximal gradient descent on the equation as written
        residual = softmax(points @ weights.T + bias, axis=1) - degrees
        weights, bias = weights - 0.005 * residual.T @ points, bias - 0.005 * residual.sum(axis=0)
        weights = np.sign(weights) * np.maximum(abs(weights) - 0.005 * penalty, 0)
    assert found == pytest.approx(weights, abs=0.01)
    assert not found[:, 2:].any()


@pytest.mark.parametrize("seed", range(3))
def test_planted_features_are_selected_from_the_eleven(seed):
    random = np.random.default_rng(seed)
    group, planted = random.integers(2, size=(200, 1)), {"mfcc", "voiced-rate", "word-rate"}
    widths = {"mfcc": 13, "embedding": 30}
    features = {
        name: random.normal(size=(200, widths.get(name, 1))) + 4 * group * (name in planted)
        for name in ELEVEN
    }
    settings = fitting.Settings(
        features=None, clusters=None, max_clusters=4, fuzzifier=None, threshold=None, seed=seed
    )
    found = fitting.fit_fuzzy(features, settings)
    assert len(ELEVEN) == 11
    assert set(found.router.features) == planted
    assert found.router.clusters == 2
    assert sum(evidence.frequency is not None for evidence in found.selection.values()) == 7
    assert sorted(found.profiles["word-rate"]) == pytest.approx([0, 4], abs=0.6)
