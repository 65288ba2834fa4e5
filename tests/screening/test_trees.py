import numpy as np
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st

from fcpfl_app.privacy.minimum import NO_MINIMUM, SpeakerMinimum
from fcpfl_app.privacy.release import weighted
from fcpfl_app.screening import boosting, forest
from fcpfl_app.screening.names import Settings
from tests.screening.builders import blobs

TREES = boosting.Boosting()
SETTINGS = Settings(model="xgboost", steps=4, learning_rate=0.3, max_depth=4)


def reference(cases, steps, start=None):
    """XGBoost by itself, from the margins `start`."""
    values = boosting.on_grid(cases.values)
    data = xgboost.DMatrix(values, cases.labels, weight=cases.weights(1), base_margin=start)
    booster = xgboost.train(boosting.parameters(SETTINGS, cases.classes, 0), data, steps)

    def margins(new):
        zeros = np.zeros((len(new), cases.classes))
        data = xgboost.DMatrix(boosting.on_grid(new), base_margin=zeros)
        return booster.predict(data, output_margin=True)

    return margins


@settings(max_examples=20)
@given(st.integers(2, 5), st.integers(1, 4), st.permutations(range(3)))
def test_merged_margins_are_the_scaled_sum_of_xgboosts_own(classes, steps, order):
    sites = [blobs(classes, 1, 30), blobs(classes, 2, 50, [0, 1]), blobs(classes, 3, 70, [1])]
    new, model, parts = blobs(classes, 9).values, forest.empty(), []

    def expected(values):
        return sum((w * part(values) for w, part in parts), np.zeros((len(values), classes)))

    for _ in range(2):
        parts += [(len(s.labels) / 150, reference(s, steps, expected(s.values))) for s in sites]
        updates = [TREES.train(model, sites[i], SETTINGS, steps, 0, NO_MINIMUM) for i in order]
        assert all(TREES.accepts(update, model, 6, classes, steps) for update in updates)
        model = TREES.merge(
            model, [weighted(u, len(sites[i].labels)) for u, i in zip(updates, order, strict=True)]
        )
    assert np.bincount(model["label"]).tolist() == [2 * 3 * steps] * classes
    assert np.ptp(expected(new)) > 0.1
    assert TREES.margins(model, new, classes) == pytest.approx(expected(new), abs=1e-5)


def test_one_site_over_several_rounds_is_plain_boosting():
    cases, model = blobs(3, 0), forest.empty()
    plan = SETTINGS.model_copy(update={"steps": 7, "rounds": 3})
    for number in range(3):
        update = TREES.train(model, cases, plan, TREES.steps_in_round(plan, number), 0, NO_MINIMUM)
        model = TREES.merge(model, [weighted(update, 60)])
    expected = reference(cases, 7)(cases.values)
    assert TREES.margins(model, cases.values, 3) == pytest.approx(expected, abs=1e-5)


def leaves_of(trees, values):
    return [(r, n) for rs, ns in forest._walk(trees, values) for r, n in zip(rs, ns, strict=True)]


@pytest.mark.parametrize("min_speakers", [3, 8, 40])
def test_no_leaf_that_leaves_a_site_rests_on_too_few_speakers(min_speakers):
    cases = blobs(3, 0, 80)
    whole, pruned = (
        TREES.train(forest.empty(), cases, SETTINGS, 3, 0, SpeakerMinimum(n))
        for n in (1, min_speakers)
    )

    def least(trees):
        behind = [set() for _ in trees["value"]]
        for row, node in leaves_of(trees, boosting.on_grid(cases.values)):
            behind[node].add(cases.speakers[row])
        return min(map(len, behind))

    assert least(whole) < min_speakers <= least(pruned)
    assert TREES.accepts(pruned, forest.empty(), 6, 3, 3)
    thresholds = pruned["value"][pruned["feature"] >= 0]
    assert (thresholds == thresholds.round()).all()


def test_a_pruned_split_becomes_the_leaf_that_xgboost_would_have_made():
    cases = blobs(3, 0, 80, [0, 0, 0, 1, 2])
    stumps = TREES.train(
        forest.empty(),
        cases,
        SETTINGS.model_copy(update={"class_weight_exponent": 0.0}),
        1,
        0,
        SpeakerMinimum(40),
    )
    gradient = 80 / 3 - np.bincount(cases.labels)
    assert stumps["value"] == pytest.approx(-0.3 * gradient / (80 * 4 / 9 + 1), abs=1e-5)


@pytest.mark.parametrize(
    ("name", "value"),
    [("value", np.nan), ("feature", 6), ("left", 0), ("right", 999), ("label", 3), ("size", 2)],
)
def test_a_damaged_forest_is_not_accepted(name, value):
    update = TREES.train(forest.empty(), blobs(3, 0), SETTINGS, 2, 0, NO_MINIMUM)
    update[name][0] = value
    assert not TREES.accepts(update, forest.empty(), 6, 3, 2)
