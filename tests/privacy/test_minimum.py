"""The minimum-speaker rule."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fcpfl_app.clustering import queries
from fcpfl_app.clustering.answers import answer
from fcpfl_app.clustering.exchanges import request
from fcpfl_app.clustering.router import ClusteringError, Router, shares
from fcpfl_app.privacy.minimum import NO_MINIMUM, SpeakerMinimum
from fcpfl_app.privacy.weighted_minimum import WeightedMinimum
from tests.clustering.parties import Parties, as_is, planted

# Six speakers of ten utterances. The last two are far from the rest.
SPEAKERS = np.arange(60) // 10
POINTS = np.random.default_rng(0).normal(size=(60, 1)) + 20 * (SPEAKERS[:, None] > 3)
CENTRES, BLOCKS = np.array([[0.0], [20.0]]), [as_is(POINTS).block]
ROUTER = Router(blocks=BLOCKS, centres=CENTRES.tolist(), fuzzifier=2.0)


def step(fuzzifier):
    group = queries.Group(candidates=1, clusters=2, fuzzifier=fuzzifier)
    return queries.CentresQuery(blocks=BLOCKS, groups=[group])


PARTS = [
    queries.MomentsQuery(feature="x", width=1, products=True),
    step(2.0),
    queries.JointHistogramQuery(router=ROUTER),
    queries.GradientQuery(router=ROUTER, predictors=["x"]),
    queries.MembershipHistogramQuery(router=ROUTER, edges=[0.5]),
    queries.ProfileQuery(router=ROUTER, described=["x"]),
]


def asked(part, min_speakers, points=POINTS, **arrays):
    return Parties({"x": points}, speakers=SPEAKERS, min_speakers=min_speakers).run(
        request(part, **arrays)
    )


@pytest.mark.parametrize("part", PARTS, ids=lambda part: part.kind)
def test_a_party_of_too_few_speakers_answers_zeros(part):
    arrays = {
        name: np.arange(np.prod(s), dtype=float).reshape(s) / 9 for name, s in part.given.items()
    }
    assert all(sums.any() for sums in asked(part, 1, **arrays).values())
    assert not any(sums.any() for sums in asked(part, 7, **arrays).values())


@pytest.mark.parametrize("fuzzifier", [None, 1.2, 2.0])
def test_a_centre_of_two_speakers_is_zero_and_cannot_be_had_by_subtraction(fuzzifier):
    assert asked(step(fuzzifier), 2, centres=CENTRES)["weights"][1] > 19
    found = asked(step(fuzzifier), 3, centres=CENTRES)
    assert found["weights"].tolist() == [60, 0]
    assert found["sums"][:, 0] == pytest.approx([POINTS.sum(), 0])


def test_the_other_sums_by_cluster_leave_it_out_too():
    assert not asked(PARTS[2], 3)["joint"][:, 1].any()
    assert asked(PARTS[5], 3)["weights"].tolist() == [[60, 0]]
    found = asked(PARTS[3], 3, coefficients=np.array([[-1.0, 10], [1, -10]]))
    assert not any(sums.any() for sums in found.values())


def test_a_value_that_two_speakers_have_is_left_out():
    points = np.where(SPEAKERS[:, None] < 2, POINTS, np.nan)
    found = asked(PARTS[0], 3, points)
    assert [name for name, sums in found.items() if sums.any()] == ["utterances"]


@given(st.integers(0, 999), st.integers(2, 5), st.sampled_from([None, 1.1, 2.0]))
def test_no_cluster_is_ever_dominated_by_too_few(seed, min_speakers, fuzzifier):
    random = np.random.default_rng(seed)
    costs = np.exp(random.normal(0, 2, (5, 4, 6))[..., SPEAKERS] + random.normal(0, 0.3, 60))
    weights = WeightedMinimum(SPEAKERS.astype(str), SpeakerMinimum(min_speakers)).divided(
        costs, lambda c: shares(c, fuzzifier)
    )
    by_speaker = np.sort(weights.reshape(5, 4, 6, 10).sum(axis=3))
    assert (by_speaker[..., 1 - min_speakers :].sum(2) <= 0.95 * by_speaker.sum(2) + 1e-12).all()
    assert weights.sum(axis=0) == pytest.approx(1)


def test_thin_bins_join_their_neighbours():
    rule, inside = (
        WeightedMinimum(list("abcabcdd"), SpeakerMinimum(3)),
        np.eye(6)[[0, 1, 2, 3, 3, 3, 5, 5]].T,
    )
    assert rule.histogram(inside).tolist() == [0, 3, 0, 0, 5, 0]
    assert not WeightedMinimum(list("aaaabbbb"), SpeakerMinimum(3)).histogram(inside).any()


def test_too_few_speakers_is_a_clear_refusal():
    speakers = np.arange(120) // 10
    features = planted(0, speakers % 2)
    with pytest.raises(ClusteringError, match="No site has training rows from enough speakers"):
        Parties(features, speakers // 2, speakers, min_speakers=3).fit()
    alike = {name: values[speakers * 10] for name, values in features.items()}
    with pytest.raises(ClusteringError, match=r"too few for 5 clusters.*min-speakers"):
        Parties(alike, speakers // 4, speakers, min_speakers=3).fit(features=("mfcc",), clusters=5)


def test_a_party_refuses_arrays_that_the_question_does_not_describe():
    question = queries.QueryBatch(queries=[step(None)])
    with pytest.raises(ValueError, match="not those that they describe"):
        answer(question, {"0.centres": np.zeros((3, 1))}, {"x": POINTS}, list("a" * 60), NO_MINIMUM)
    assert not answer(question, {"0.centres": CENTRES}, {}, [], NO_MINIMUM)["0.weights"].any()
