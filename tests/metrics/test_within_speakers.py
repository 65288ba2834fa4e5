"""The interval and the test "for these patients"."""

import numpy as np
import pytest
from scipy import stats

from fcpfl_app.metrics.comparisons import difference_within, family
from fcpfl_app.metrics.counts import Scored, pool, resample, resample_within, tally
from fcpfl_app.metrics.intervals import describe, rate_within
from fcpfl_app.metrics.results import Comparison


def tallied(errors, words, secret=b""):
    """`errors[speaker][utterance]`, and `words` likewise."""
    takes = {
        str(speaker): {str(n): np.array([e, w, e, w], float) for n, (e, w) in enumerate(own)}
        for speaker, own in enumerate(map(zip, errors, words))
    }
    sums = {speaker: sum(own.values()) for speaker, own in takes.items()}
    within = resample_within(takes, secret)
    return [resample(sums, within.utterances, secret).model_copy(update={"within": within})]


def compared(first, second, words):
    pair = tallied(first, words), tallied(second, words)
    return Comparison.model_validate(family({"x": pair})["x"])


def test_the_spread_is_that_of_a_real_stratified_bootstrap():
    random = np.random.default_rng(0)
    words = random.integers(1, 12, (4, 40))
    old = random.binomial(words, [[0.05], [0.2], [0.6], [0.9]])
    new = random.binomial(old, 0.8)
    picks = np.arange(4)[:, None], random.integers(0, 40, (4000, 4, 40))
    old_rates, new_rates = (e[picks].sum((1, 2)) / words[picks].sum((1, 2)) for e in (old, new))

    def from_two_sites(errors):
        north, south = tallied(errors[:1], words[:1], b"n"), tallied(errors[1:], words[1:], b"s")
        return [pool(north + south)]

    before, after = from_two_sites(old), from_two_sites(new)
    assert rate_within(before).standard_error == pytest.approx(old_rates.std(), rel=0.07)
    expected = np.percentile(new_rates - old_rates, [2.5, 97.5])
    assert difference_within(after, before)["ci95"] == pytest.approx(expected, abs=0.004)
    assert np.ptp(describe(before)["ci95_within"]) < np.ptp(describe(before)["ci95"]) / 5


@pytest.mark.parametrize(("rates", "utterances"), [([0.4], 20), ([0.1, 0.3, 0.7], 8)])
def test_intervals_cover_these_speakers_true_rate(rates, utterances, trials=150):
    random, shape = np.random.default_rng(0), (len(rates), utterances)
    covered = np.zeros(2)
    for trial in range(trials):
        words = np.where(random.random(shape) < 0.7, 1, random.integers(4, 12, shape))  # as TORGO
        mean = np.array(rates)[:, None]
        hard = random.beta(4 * mean, 4 * (1 - mean), shape)  # an utterance's words fail together
        old, new = (
            tallied(random.binomial(words, p), words, b"%d" % trial) for p in (hard, 0.8 * hard)
        )
        low, high = describe(old)["ci95_within"]
        least, most = difference_within(new, old)["ci95"]
        covered += low <= mean.mean() <= high, least <= -0.2 * mean.mean() <= most
    print(f"{shape}: {covered / trials} for a rate and a gap")
    # A rate from so few utterances is covered a little too seldom, as the manual says.
    assert 0.87 <= covered[0] / trials <= 0.99
    assert 0.91 <= covered[1] / trials <= 0.99


def test_for_one_speaker_and_equal_words_it_is_the_paired_t_test():
    random = np.random.default_rng(1)
    old = random.integers(3, 9, 15)
    new = old - random.integers(-1, 4, 15)
    found = compared([new], [old], [[10] * 15])
    expected = stats.ttest_rel(new / 10, old / 10).confidence_interval()
    assert found.within.ci95 == pytest.approx(expected, abs=0.005)
    assert (found.conclusion, found.within.conclusion) == ("too little data", "better")
    assert found.verdict == "no clear difference"  # as programs have always read it


def test_a_few_utterances_or_a_few_changed_words_prove_nothing():
    assert compared([[0, 1, 0, 1]], [[9] * 4], [[9] * 4]).within.conclusion == "too little data"
    words = [[5] * 20, [5] * 2]
    for changed in ([1, 1], [2, 1], [0, 0]):
        found = compared([[1] * 20, [0, 0]], [[1] * 20, changed], words)
        assert found.within.conclusion == "no clear difference"


def test_a_second_microphone_adds_no_certainty():
    heard = ["A B", "A", "", "A B", "C", "A B"]
    once = [Scored("a", "A B", text, str(take)) for take, text in enumerate(heard)]
    single, double = (describe([tally(items, b"")])["ci95_within"] for items in (once, once * 2))
    assert double == pytest.approx(single)


def test_speakers_with_one_utterance_each_do_not_look_certain():
    errors = [[n % 4] for n in range(12)]
    found = describe(tallied(errors, [[4]] * 12))
    assert found["ci95_within"] == pytest.approx(found["ci95"], abs=0.02)
    assert describe(tallied([[1]], [[4]]))["ci95_within"] is None


def test_the_draws_show_the_spread_and_not_the_utterances():
    # The two sets have one sum and one sum of squares.
    first, second = (tallied([e], [[9] * 4])[0].within for e in ([1, 4, 6, 7], [2, 3, 5, 8]))
    assert stats.ks_2samp(first.draws[0], second.draws[0]).pvalue > 0.05
    assert stats.normaltest(first.draws[0]).pvalue > 0.01
    other = tallied([[1, 4, 6, 7]], [[9] * 4], b"another secret")[0].within
    assert abs(np.corrcoef(first.draws[0], other.draws[0])[0, 1]) < 0.1


def test_a_tally_from_an_older_checkpoint_has_none():
    new = tallied([[1, 4, 6, 7, 2]], [[9] * 5])
    old = [new[0].model_copy(update={"within": None})]
    assert describe([pool(new + old)])["ci95_within"] is None
    assert family({"x": (new, old)})["x"]["within"] is None
