import json

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fcpfl_app.metrics import classification
from fcpfl_app.metrics.comparisons import difference, family, holm, stability
from fcpfl_app.metrics.counts import pool, resample
from fcpfl_app.metrics.intervals import describe
from fcpfl_app.privacy.minimum import NO_MINIMUM
from tests.builders import rows_of, write_manifest


def tallied(errors, words, secret=b"", sites=1):
    """As sites would send it: each resamples its own speakers."""
    sums = [
        (str(n), np.array([e, w, e, w], float))
        for n, (e, w) in enumerate(zip(errors, words, strict=True))
    ]
    return [pool(resample(dict(sums[k::sites]), 1, secret + bytes([k])) for k in range(sites))]


@pytest.mark.parametrize(
    ("speakers", "unevenness"),
    [
        (6, 1),
        *(pytest.param(*case, marks=pytest.mark.slow) for case in [(6, 0.4), (24, 0.4), (24, 1)]),
    ],
)
def test_intervals_cover_a_known_answer_95_times_in_100(speakers, unevenness):
    random, trials = np.random.default_rng(0), 1000
    rates = gaps = 0
    for trial in range(trials):
        words = np.ceil(random.lognormal(4.8, unevenness, speakers)).astype(int)
        secret = str(trial).encode()
        own = 0.1 + 0.8 * random.beta(2, 4, speakers)  # skewed, as speakers' WERs are
        better = own - random.uniform(0, 0.08, speakers)
        first, second = (
            tallied(random.binomial(words, p), words, secret, 3) for p in (own, better)
        )
        low, high = describe(first)["ci95"]
        rates += low <= 0.1 + 0.8 / 3 <= high
        low, high = difference(second, first)["ci95"]
        gaps += low <= -0.04 <= high
    print(f"{speakers} speakers: {rates / trials:.3f} for a rate, {gaps / trials:.3f} for a gap")
    assert 0.92 <= rates / trials <= 0.985
    assert 0.92 <= gaps / trials <= 0.985


def test_with_equal_words_it_is_the_paired_t_test():
    random = np.random.default_rng(0)
    first = random.integers(20, 70, 12)
    second = first - random.integers(-4, 9, 12)
    found = difference(tallied(second, [100] * 12), tallied(first, [100] * 12))
    gaps = (second - first) / 100
    assert found["difference"] == pytest.approx(gaps.mean())
    assert found["p"] == pytest.approx(stats.ttest_rel(second, first).pvalue, rel=0.3)
    assert found["effect_size"] == pytest.approx(gaps.mean() / gaps.std(ddof=1), rel=0.06)


@given(st.lists(st.floats(0, 1), max_size=8), st.floats(0.001, 0.5))
def test_holm_rejects_what_the_step_down_procedure_does(p_values, alpha):
    rejected = 0
    for rank, p in enumerate(sorted(p_values)):
        if p * (len(p_values) - rank) >= alpha:
            break
        rejected += 1
    adjusted = holm(p_values)
    assert (
        sorted(p for p, a in zip(p_values, adjusted, strict=True) if a < alpha)
        == sorted(p_values)[:rejected]
    )


def test_verdicts():
    base, words = np.array([30, 50, 40, 60, 45, 35, 55, 20]), [100] * 8
    noise = np.array([1, -2, 2, -1, 0, 1, -1, 1])
    shifts = {"down": noise - 10, "up": noise + 10, "level": noise, "same": 0}
    found = family({k: (tallied(base + v, words), tallied(base, words)) for k, v in shifts.items()})
    verdicts = [entry["verdict"] for entry in found.values()]
    assert verdicts == ["better", "worse", "no clear difference", "no clear difference"]
    assert found["down"]["p_adjusted"] >= 3 * found["down"]["p"]


@pytest.mark.parametrize("speakers", [1, 2, 4])
def test_a_handful_of_speakers_prove_nothing(speakers):
    pair = (
        tallied(range(10, 10 + speakers), [100] * speakers),
        tallied([90] * speakers, [100] * speakers),
    )
    assert family({"x": pair})["x"]["verdict"] == "no clear difference"


def test_variation_between_seeds_widens_the_interval():
    words = [100] * 6
    steady, shaky = (
        [*tallied([a] * 6, words), *tallied([b] * 6, words)] for a, b in ((40, 40), (30, 50))
    )
    assert describe(steady)["ci95"] is None
    expected = stats.ttest_1samp([0.3, 0.5], 0).confidence_interval().high
    assert describe(shaky)["ci95"] == pytest.approx([0, expected])


def test_the_draws_show_the_spread_and_not_the_speakers():
    # The two sets have one sum and one sum of squares.
    first, second = (tallied(e, [100] * 4)[0] for e in ([10, 40, 60, 70], [20, 30, 50, 80]))
    assert stats.ks_2samp(first.draws[0], second.draws[0]).pvalue > 0.05
    assert stats.normaltest(first.draws[0]).pvalue > 0.01


def test_two_scores_that_differ_for_one_speaker_show_that_speakers_errors():
    """A limit that docs/explanation/security.md states."""
    first, second = (tallied([10, 40, 60, last], [100] * 4, b"the site's")[0] for last in (90, 85))
    weights = np.subtract(first.draws[0], second.draws[0]) / (first.errors - second.errors)
    assert np.dot(first.draws[0], weights) / np.dot(weights, weights) == pytest.approx(90, abs=8)


def test_one_score_gives_a_speakers_errors_back_only_with_the_secret():
    errors = [10, 40, 60, 70]
    sent = tallied(errors, [100] * 4, b"the site's")[0].draws[0]

    def solved(guess):
        """By someone who has the code and the ids, and so can work out each speaker's weights."""
        weights = [resample({str(n): np.ones(4)}, 1, guess + b"\0").draws[0] for n in range(4)]
        return np.linalg.lstsq(np.transpose(weights), sent)[0]

    assert solved(b"the site's") == pytest.approx(errors, abs=0.01)
    for guess in (b"", b"another site's"):
        assert np.abs(solved(guess)).max() < 15


def test_only_the_secret_tells_whom_a_classifier_got_wrong():
    truth = np.arange(12) % 2

    def draws(wrong, secret):
        said = np.where(np.arange(12) == wrong, 1 - truth, truth)
        return classification.tested(truth, [said], np.arange(12), 2, secret, NO_MINIMUM.met).draws

    def matches(guess):
        return [np.corrcoef(draws(7, b"the site's"), draws(n, guess))[0, 1] for n in range(12)]

    assert np.flatnonzero(np.array(matches(b"the site's")) > 0.5).tolist() == [7]
    for guess in (b"", b"another site's"):
        assert max(matches(guess)) < 0.2


def with_other_bytes(manifest, folder):
    """The same ids, file names, text and sound, in files with other bytes."""
    rows = rows_of(manifest)
    for row in rows:
        source = manifest.parent / row["audio"]
        row["audio"] = source.name
        soundfile.write(folder / source.name, *soundfile.read(source, dtype="int16"), format="FLAC")
    return write_manifest(folder / "manifest.csv", rows)


def sent_with_draws(run):
    """Every value that has draws in it, from every reply, in an order that ignores the draws."""
    found = []

    def note(value):
        if value.get("draws"):
            found.append((json.dumps(value | {"draws": None}), np.array(value["draws"])))
        return value | {"draws": None}

    for reply in run.grid.received:
        json.loads(reply.content["body"]["json"], object_hook=note)
    return sorted(found, key=lambda entry: entry[0])


def assert_same_scores_and_unrelated_draws(first, second):
    ours, theirs = sent_with_draws(first), sent_with_draws(second)
    assert [scores for scores, _ in ours] == [scores for scores, _ in theirs]
    varied = [[np.ravel(draws) for _, draws in sent if np.ptp(draws)] for sent in (ours, theirs)]
    count = len(varied[0])
    assert count >= 2
    assert np.abs(np.corrcoef(*varied)[:count, count:]).max() < 0.3


def test_a_sites_draws_depend_on_files_that_only_it_has(study, corpus, tmp_path):
    keys = {"method": "pretrained", "group_by": "sex"}
    copy = with_other_bytes(corpus, tmp_path)
    assert_same_scores_and_unrelated_draws(study(corpus, **keys), study(copy, **keys))


def test_a_screening_sites_draws_depend_on_files_that_only_it_has(screen, voices, tmp_path):
    rows = rows_of(voices)[::2]
    for row in rows[::4]:  # so that some answers are wrong, and the draws vary
        row["label"] = "ad" if row["label"] == "hc" else "hc"
    noisy = write_manifest(tmp_path / "noisy.csv", rows)
    keys = {"models": "xgboost", "paradigms": "local", "test_seeds": 1, "folds": 2}
    copy = with_other_bytes(noisy, tmp_path)
    assert_same_scores_and_unrelated_draws(screen(noisy, **keys), screen(copy, **keys))


def test_table_ii():
    wers, sizes = [0.30, 0.34, 0.35, 0.41], [90, 60, 45, 36]
    found = stability(wers, sizes)
    assert found["cv"] == pytest.approx(np.std(wers, ddof=1) / np.mean(wers))
    assert found["r"] == pytest.approx(np.corrcoef(wers, sizes)[0, 1])
    assert stability(wers[:2], sizes[:2])["r"] is None
