"""Trees from summed histograms, against XGBoost on the pooled rows."""

from dataclasses import replace

import numpy as np
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st

from fcpfl_app.privacy.minimum import NO_MINIMUM, SpeakerMinimum
from fcpfl_app.screening import forest, histograms
from fcpfl_app.screening.cases import Cases
from fcpfl_app.screening.growing import Grower
from fcpfl_app.screening.names import Settings
from tests.screening.builders import blobs


def grown(sites, chosen):
    grower = Grower(chosen, sites[0].classes)

    def term(cases):
        bins = histograms.binned(cases.values)
        margins = forest.margins(grower.forest, bins, cases.classes)
        pairs = histograms.gradient_pairs(cases, margins, chosen.class_weight_exponent)
        return histograms.summed(bins, pairs, cases.speakers, grower.splits, NO_MINIMUM)

    while grower.steps_done < chosen.steps:
        grower.add(sum(map(term, sites)))
    return grower.forest


@settings(max_examples=15)
@given(st.integers(1, 4), st.integers(1, 3), st.integers(1, 4), st.integers(0, 99))
def test_sums_over_any_sites_give_pooled_xgboost(classes, depth, count, seed):
    whole = blobs(max(2, classes), seed, 400)
    scores = whole.values[:, 0] * whole.values[:, 1] if classes == 1 else None
    labels = whole.labels * (classes > 1)
    counts = np.bincount(labels)
    sites = [
        Cases(whole.values[r], labels[r], r, classes, None if scores is None else scores[r], counts)
        for r in np.array_split(np.argsort(labels), count)  # so that sites lack labels
    ]
    chosen = Settings(model="xgboost-histogram", steps=5, learning_rate=0.4, max_depth=depth)
    trees, bins = grown(sites, chosen), histograms.binned(whole.values)

    weights = 1 / counts[labels]
    data = xgboost.DMatrix(bins, labels if classes > 1 else scores, weight=weights / weights.mean())
    objective = {"objective": "multi:softprob", "num_class": classes} if classes > 1 else {}
    booster = xgboost.train(objective | {"eta": 0.4, "max_depth": depth, "base_score": 0}, data, 5)
    expected = booster.predict(data, output_margin=True).reshape(400, classes)
    assert forest.sound(trees, 6, classes) and np.ptp(expected) > 0.2
    assert forest.margins(trees, bins, classes) == pytest.approx(expected, abs=1e-5)


def test_where_nothing_can_be_split_each_tree_is_one_leaf():
    cases = replace(blobs(2, 0), values=np.zeros((60, 6), "f"))
    trees = grown([cases], Settings(model="xgboost-histogram", steps=3, learning_rate=0.3))
    assert trees["size"].tolist() == [1] * 6


@settings(max_examples=25)
@given(st.integers(2, 5), st.integers(2, 14), st.integers(1, 3), st.integers(0, 99))
def test_no_cell_rests_on_too_few_speakers(least, people, takes, seed):
    """Each speaker's derivative is a power of four, so a cell's sum says who is in it."""
    random = np.random.default_rng(seed)
    speakers = np.repeat(np.arange(min(people, 11)), takes)
    bins = random.integers(histograms.BINS, size=(len(speakers), 3))
    pairs = np.array([[4.0**speakers], [np.ones(len(speakers))]])
    splits = np.array([[[0, random.integers(1, 16)]]])
    sums = histograms.summed(bins, pairs, speakers, splits, SpeakerMinimum(least))
    for cell in sums[0][sums[0] > 0]:
        assert len(np.base_repr(int(cell), 4).replace("0", "")) >= least
    for side in (0, 1):
        inside = (bins[:, 0] >= splits[0, 0, 1]) == side
        kept = inside.sum() * (len(set(speakers[inside])) >= least)
        assert sums[1, 0, side].sum(axis=1).tolist() == [kept] * 3
