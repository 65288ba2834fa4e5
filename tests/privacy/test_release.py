import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fcpfl_app.base.parts import SHARED, Part
from fcpfl_app.privacy import aggregation
from fcpfl_app.privacy.minimum import SpeakerMinimum
from fcpfl_app.privacy.release import Contribution, release, weighted

ARRAYS = {"w": np.ones(2)}


def test_a_part_with_too_few_speakers_behind_it_stays():
    parts = {Part("cluster", speakers): Contribution(ARRAYS, speakers) for speakers in range(5)}
    assert [part.number for part in release(parts, SpeakerMinimum(3))] == [3, 4]


@pytest.mark.parametrize("owner", ["site", "patient"])
def test_an_own_part_never_leaves(owner):
    parts = {SHARED: Contribution(ARRAYS, 99), Part(owner): Contribution(ARRAYS, 99)}
    with pytest.raises(TypeError, match="may never leave"):
        release(parts, SpeakerMinimum(1))


@given(st.lists(st.floats(0.01, 100), max_size=6))
def test_an_average_is_the_start_plus_a_ratio_of_two_sums(weights):
    start, *trained = np.random.default_rng(0).normal(size=(len(weights) + 1, 4)).astype("f")
    average = aggregation.Average({"w": start})
    for value, weight in zip(trained, weights, strict=True):
        average.add(weighted({"w": value}, weight))
    change = sum(w * (value - start) for value, w in zip(trained, weights, strict=True))
    assert average.result()["w"] == pytest.approx(start + change / (sum(weights) or 1), abs=1e-5)
