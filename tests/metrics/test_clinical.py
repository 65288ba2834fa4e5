"""The clinical measures, against scikit-learn and SciPy."""

from functools import partial

import numpy as np
import pytest
from scipy import optimize, special, stats
from sklearn import metrics

from fcpfl_app.metrics import clinical, measures, regression, shortcuts
from fcpfl_app.screening import calibration


def answers(seed, people=30, takes=2):
    random = np.random.default_rng(seed)
    truth, speakers = np.repeat(np.arange(people) % 3, takes), np.repeat(np.arange(people), takes)
    chances = special.softmax(np.eye(3)[truth] + random.normal(size=(len(truth), 3)), 1).round(1)
    return clinical.Answers(truth, speakers, chances, chances)


def examined(given, least=1, groups=None):
    examiner = clinical.Examiner(b"x", lambda people: people >= least, [0.25, 0.35, 0.45])
    return examiner.scores(given, groups or {}, None)


def test_auc_sensitivity_and_specificity_are_scikit_learns():
    sites = [answers(0), answers(1, 18)]
    found = clinical.describe({"n": examined(sites[0]), "s": examined(sites[1])}, "abc")
    aucs = [metrics.roc_auc_score(s.truth == 1, s.chances[:, 1]) for s in sites]
    has = np.concatenate([s.truth == 1 for s in sites])
    flagged = np.concatenate([s.chances[:, 1] > 0.35 for s in sites])
    assert {kind: f["value"] for kind, f in found["by_recording"]["labels"]["b"].items()} == {
        "auc": pytest.approx(np.average(aucs, weights=[30, 18])),
        "sensitivity": pytest.approx(metrics.recall_score(has, flagged)),
        "specificity": pytest.approx(metrics.recall_score(~has, ~flagged)),
    }
    assert sum(point["count"] for point in found["reliability"]["b"]) == 96
    said = sites[0].votes.reshape(30, 2, 3).mean(axis=1).argmax(axis=1)
    by_person = examined(sites[0]).units["person"].lead.by_seed
    assert by_person == [
        pytest.approx(metrics.f1_score(sites[0].truth[::2], said, average="macro"))
    ]


def test_nothing_rests_on_too_few_people_even_by_subtraction():
    given = answers(0)
    names = np.repeat(["f"] * 20 + ["m"] * 8 + ["x"] * 2, 2)
    assert list(examined(given, 1, {"sex": names}).groups["sex"]) == ["f", "m", "x"]
    assert list(examined(given, 3, {"sex": names}).groups["sex"]) == ["f"]
    rare = examined(given.part((given.truth != 2) | (given.speakers < 6)), 3)
    assert not rare.bins and not any(unit.labels for unit in rare.units.values())
    assert (
        examined(given.part((given.truth == 0) | (given.speakers < 3)), 3).units["person"].auc
        is None
    )
    edges, x = np.array([0.5]), np.array([0.1, 0.2, 0.3, 0.8, 0.9])
    assert list(measures.binned(x, x, edges, np.array([0, 1, 2, 3, 3]), lambda n: n > 1)) == [0]


def scored(random, people):
    """Three recordings each, whose errors are mostly their speaker's. The true RMSE is 1."""
    speakers = np.repeat(np.arange(people), 3)
    truth = random.normal(20, 3, people)[speakers]
    errors = random.normal(0, 0.8, people)[speakers] + random.normal(0, 0.6, len(speakers))
    return truth, [truth + errors], speakers, random.bytes(4)


def test_errors_are_over_all_recordings_and_correlation_is_within_sites():
    sites = [scored(np.random.default_rng(people), people) for people in (6, 12)]
    found = regression.describe([regression.tested(*site) for site in sites])
    truth, said = np.concatenate([s[0] for s in sites]), np.concatenate([s[1][0] for s in sites])
    assert found["rmse"] == pytest.approx(metrics.root_mean_squared_error(truth, said))
    assert found["mae"] == pytest.approx(metrics.mean_absolute_error(truth, said))
    within = [stats.pearsonr(s[0], s[1][0]).statistic for s in sites]
    assert found["correlation"] == pytest.approx(np.average(within, weights=[1, 2]))
    truth, _, *rest = sites[0]
    assert regression.tested(truth, [np.full(18, 20.1)], *rest).correlation is None


def test_the_interval_of_rmse_covers_the_truth():
    random, hits = np.random.default_rng(0), 0
    for _ in range(200):
        truth, (said,), speakers, secret = scored(random, 24)
        square = measures.measured([measures.mean_of((said - truth) ** 2)], speakers, secret, 1)
        low, high = measures.root_of(measures.over_sites([square])).interval()
        hits += low < 1 < high
    print(f"RMSE intervals covered {hits / 200:.0%}")
    assert 0.88 < hits / 200 < 0.99


def test_calibration_from_sums_finds_the_likeliest_fit_and_undoes_weights():
    random = np.random.default_rng(0)
    true = random.normal(size=(3000, 3)) + np.array([1.5, 0, -1])
    labels = (true + random.gumbel(size=true.shape)).argmax(axis=1)
    margins = 4 * (true - true.mean(axis=0))  # overconfident, and blind to how common each is

    def summed(point):
        sites = [calibration.derivatives(point, margins[n::2], labels[n::2]) for n in (0, 1)]
        return {name: sum(site[name] for site in sites) for name in sites[0]}

    def loss(point):
        return -special.log_softmax(point[0] * margins + point[1:], 1)[range(3000), labels].sum()

    counts = np.bincount(labels).astype(float)
    found, best = calibration.fit(summed, counts), optimize.minimize(loss, np.zeros(4))
    assert loss(np.r_[found.slope, found.offsets]) == pytest.approx(best.fun, abs=0.05)
    assert np.abs(found.apply(margins) - special.softmax(true, 1)).mean() < 0.01
    backwards = partial(calibration.derivatives, margins=-margins, labels=labels)
    useless = calibration.fit(backwards, counts)
    assert useless.apply(margins)[0] == pytest.approx(counts / 3000, abs=1e-3)
    assert not clinical.is_flagged(useless.apply(margins), np.array(useless.thresholds)).any()


def test_shortcuts_are_the_textbook_tests():
    random = np.random.default_rng(0)
    labels = random.integers(3, size=60)
    ages = (random.normal(60, 8, 60) + 9 * labels).round()
    by_label = shortcuts.describe([shortcuts.association(ages, labels)])
    assert by_label["p"] == pytest.approx(stats.kruskal(*(ages[labels == n] for n in range(3)))[1])
    assert by_label["predicts"]
    assert not shortcuts.describe([shortcuts.association(random.permutation(ages), labels)])[
        "predicts"
    ]
    scores = ages + random.normal(0, 9, 60)
    assert shortcuts.association(ages, scores).explained == pytest.approx(
        stats.spearmanr(ages, scores).statistic ** 2
    )
    counts = np.array([[20, 5, 3], [4, 18, 9]])
    by_site = shortcuts.describe([shortcuts.site_with_labels(counts)])
    assert by_site["p"] == pytest.approx(stats.chi2_contingency(counts).pvalue)
    assert by_site["explained"] == pytest.approx(stats.contingency.association(counts) ** 2)
