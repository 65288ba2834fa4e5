"""A party's side: from a question and its own features to sums. It keeps no state."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import assert_never

import numpy as np

from fcpfl_app.base.values import Features, Floats
from fcpfl_app.clustering.queries import (
    BINS,
    Arrays,
    CentresQuery,
    GradientQuery,
    JointHistogramQuery,
    MembershipHistogramQuery,
    MomentsQuery,
    ProfileQuery,
    Query,
    QueryBatch,
    conforms,
)
from fcpfl_app.clustering.router import Router, shares, squared_distances
from fcpfl_app.clustering.space import Block, place
from fcpfl_app.privacy.minimum import Crowd

# Off round numbers, so that rounding cannot decide the bin of a value at the mean.
_EDGES = [NormalDist().inv_cdf(index / BINS) + 1e-6 for index in range(1, BINS)]


def answer(
    question: QueryBatch, given: Arrays, features: Features, speakers: Sequence[str], least: int
) -> Arrays:
    """The sums of `question.wanted`, each with `least` speakers behind it or else zero.

    `features` holds `question.features`, with a row for each of `speakers`.
    """
    if not conforms(given, question.given):
        raise ValueError("The arrays that came with the question are not those that it describes.")
    crowd = Crowd(speakers, least)
    if not len(speakers) or not crowd.covered(np.ones(len(speakers))).any():
        return {name: np.zeros(shape) for name, shape in question.wanted.items()}
    found: Arrays = {}
    for number, part in enumerate(question.parts):
        own = {name: given[f"{number}.{name}"] for name in part.given}
        for name, sums in _answer(part, own, features, crowd).items():
            found[f"{number}.{name}"] = np.ascontiguousarray(sums, np.float64)
    if not conforms(found, question.wanted):
        raise ValueError("These features do not have the widths that the question assumes.")
    return found


def _answer(part: Query, given: Arrays, features: Features, crowd: Crowd) -> Arrays:
    match part:
        case MomentsQuery():
            return _moments(part, features[part.feature], crowd)
        case CentresQuery():
            return _step(part, given["centres"], place(part.blocks, features), crowd)
        case JointHistogramQuery():
            return _joint(part.router, features, crowd)
        case GradientQuery():
            return _slope(part, given["coefficients"], features, crowd)
        case MembershipHistogramQuery():
            return _degrees(part, features, crowd)
        case ProfileQuery():
            return _profile(part, features, crowd)
    assert_never(part)


def _moments(part: MomentsQuery, values: Floats, crowd: Crowd) -> Arrays:
    defined = crowd.covered(np.isfinite(values).T.astype(float)).T
    values = np.where(defined, values, 0.0)
    found = {
        "utterances": np.array([len(values)], float),
        "defined": defined.sum(axis=0),
        "sums": values.sum(axis=0),
        "squares": np.square(values).sum(axis=0),
    }
    if part.products:
        found["products"] = (values.T @ values)[np.triu_indices(values.shape[1])]
    return found


def _step(part: CentresQuery, centres: Floats, points: Floats, crowd: Crowd) -> Arrays:
    lengths = np.square(points).sum(axis=1)
    bounds = np.cumsum([group.candidates * group.clusters for group in part.groups])[:-1]
    sums, totals, objectives = [], [], []
    for group, own in zip(part.groups, np.split(centres, bounds), strict=True):

        def weigh(squared: Floats, fuzzifier: float | None = group.fuzzifier) -> Floats:
            return shares(squared, fuzzifier) ** (fuzzifier or 1)

        flat = np.maximum(np.square(own).sum(axis=1)[:, None] - 2 * own @ points.T + lengths, 0)
        squared = flat.reshape(group.candidates, group.clusters, -1).swapaxes(0, 1)
        weights = crowd.divided(squared, weigh).swapaxes(0, 1).reshape(flat.shape)
        sums.append(weights @ points)
        totals.append(weights.sum(axis=1))
        objectives.append((weigh(squared) * squared).sum(axis=(0, 2)))  # all speakers are behind it
    return {
        "sums": np.concatenate(sums),
        "weights": np.concatenate(totals),
        "objectives": np.concatenate(objectives),
    }


def _squared(router: Router, features: Features) -> Floats:
    return squared_distances(place(router.blocks, features), np.array(router.centres))


def _labels(router: Router, features: Features, crowd: Crowd) -> Floats:
    squared = _squared(router, features)[:, None]
    return crowd.divided(squared, lambda costs: shares(costs, router.fuzzifier))[:, 0]


def _unit_columns(blocks: Sequence[Block], features: Features) -> Floats:
    """Back to unit variance in each column, or the penalty would weigh more on wide blocks."""
    return np.hstack([b.place(features[b.name]) * np.sqrt(b.width) for b in blocks])


def _joint(router: Router, features: Features, crowd: Crowd) -> Arrays:
    labels, joint = _labels(router, features, crowd), []
    for column in _unit_columns(router.blocks, features).T:
        inside = np.equal.outer(np.arange(BINS), np.searchsorted(_EDGES, column))
        joint.append([crowd.histogram(inside * cluster) for cluster in labels])
    return {"joint": np.array(joint)}


def _softmin(costs: Floats) -> Floats:
    odds = np.exp(costs.min(axis=0) - costs)
    return np.asarray(odds / odds.sum(axis=0))


def _slope(part: GradientQuery, coefficients: Floats, features: Features, crowd: Crowd) -> Arrays:
    points = _unit_columns([b for b in part.router.blocks if b.name in part.predictors], features)
    points = np.hstack([points, np.ones((len(points), 1))])
    predicted = crowd.divided(-(coefficients @ points.T)[:, None], _softmin)[:, 0]
    residuals = predicted - _labels(part.router, features, crowd)
    if (crowd.covered(residuals) != residuals).any():  # all or none, since the rows sum to zero
        residuals = np.zeros_like(residuals)
    first, second = np.triu_indices(len(coefficients), 1)

    def by_pair(values: Floats) -> Floats:
        pairs = crowd.covered(values[first] * values[second])
        return np.array([points.T * weights @ points for weights in pairs])

    return {
        "gradient": residuals @ points,
        "curvature": by_pair(predicted),
        "spread": -by_pair(residuals),
    }


def _degrees(part: MembershipHistogramQuery, features: Features, crowd: Crowd) -> Arrays:
    degrees = shares(_squared(part.router, features), part.router.fuzzifier)
    bins = np.searchsorted(part.edges, degrees, side="right")
    inside = np.equal.outer(np.arange(len(part.edges) + 1), bins).sum(axis=1, dtype=float)
    return {"counts": crowd.histogram(inside)}


def _profile(part: ProfileQuery, features: Features, crowd: Crowd) -> Arrays:
    values = np.hstack([features[name] for name in part.described]).T
    defined, fuzzifier = np.isfinite(values), part.router.fuzzifier
    squared, sums, totals = _squared(part.router, features)[:, None], [], []
    for known, column in zip(defined, np.where(defined, values, 0.0), strict=True):

        def weigh(costs: Floats, known: Floats = known) -> Floats:
            return shares(costs, fuzzifier) * known

        weights = crowd.divided(squared, weigh)[:, 0]
        sums.append(weights @ column)
        totals.append(weights.sum(axis=1))
    return {"sums": np.array(sums), "weights": np.array(totals)}
