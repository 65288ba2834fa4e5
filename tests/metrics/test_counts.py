import jiwer
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fcpfl_app.metrics.counts import Scored, pool, resample, tally
from fcpfl_app.metrics.intervals import describe

sentences = st.lists(st.sampled_from(["A", "BE", "SEA"]), min_size=1, max_size=6).map(" ".join)


@given(st.lists(st.tuples(sentences, sentences), min_size=2, max_size=8))
def test_pooled_counts_give_jiwers_rates(pairs):
    items = [Scored(f"s{n}", *pair) for n, pair in enumerate(pairs)]
    found = describe([pool([tally(items[:1], b"north"), tally(items[1:], b"south")])])
    references, hypotheses = map(list, zip(*pairs, strict=True))
    assert found["wer"] == pytest.approx(jiwer.wer(references, hypotheses))
    assert found["cer"] == pytest.approx(jiwer.cer(references, hypotheses))


def test_empty_references_and_hypotheses_count():
    found = tally([Scored("a", "", "X Y"), Scored("a", "A B C", ""), Scored("a", "", "")], b"")
    assert (found.errors, found.words) == (5, 3)


def test_what_cannot_be_estimated_is_left_empty():
    assert describe([tally([Scored("a", "A", "B")], b"")])["ci95"] is None
    assert describe([tally([Scored("a", "", "B")], b"")])["wer"] is None


def test_with_equal_words_the_interval_is_students():
    errors = np.random.default_rng(0).integers(20, 60, 9)
    sums = {str(n): np.array([e, 100, e, 100.0]) for n, e in enumerate(errors)}
    expected = stats.ttest_1samp(errors / 100, 0).confidence_interval()
    assert describe([resample(sums, 9, b"")])["ci95"] == pytest.approx(expected, abs=0.006)
