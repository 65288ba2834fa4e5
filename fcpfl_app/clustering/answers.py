"""A party's side: from queries and its own features to sums. It keeps no state."""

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
from fcpfl_app.privacy.minimum import SpeakerMinimum
from fcpfl_app.privacy.weighted_minimum import WeightedMinimum

# Off round numbers, so that rounding cannot decide the bin of a value at the mean.
_EDGES = [NormalDist().inv_cdf(index / BINS) + 1e-6 for index in range(1, BINS)]


def answer(
    batch: QueryBatch,
    given: Arrays,
    features: Features,
    speakers: Sequence[str],
    minimum: SpeakerMinimum,
) -> Arrays:
    """The sums of `batch.wanted`, each with enough speakers behind it or else zero.

    `features` holds `batch.features`, with a row for each of `speakers`.
    """
    if not conforms(given, batch.given):
        raise ValueError("The arrays that came with the queries are not those that they describe.")
    rule = WeightedMinimum(speakers, minimum)
    if not len(speakers) or not rule.covered(np.ones(len(speakers))).any():
        return {name: np.zeros(shape) for name, shape in batch.wanted.items()}
    found: Arrays = {}
    for number, query in enumerate(batch.queries):
        own = {name: given[f"{number}.{name}"] for name in query.given}
        for name, sums in _answer(query, own, features, rule).items():
            found[f"{number}.{name}"] = np.ascontiguousarray(sums, np.float64)
    if not conforms(found, batch.wanted):
        raise ValueError("These features do not have the widths that the queries assume.")
    return found


def _answer(query: Query, given: Arrays, features: Features, rule: WeightedMinimum) -> Arrays:
    match query:
        case MomentsQuery():
            return _moments(query, features[query.feature], rule)
        case CentresQuery():
            return _step(query, given["centres"], place(query.blocks, features), rule)
        case JointHistogramQuery():
            return _joint(query.router, features, rule)
        case GradientQuery():
            return _slope(query, given["coefficients"], features, rule)
        case MembershipHistogramQuery():
            return _degrees(query, features, rule)
        case ProfileQuery():
            return _profile(query, features, rule)
    assert_never(query)


def _moments(query: MomentsQuery, values: Floats, rule: WeightedMinimum) -> Arrays:
    defined = rule.covered(np.isfinite(values).T.astype(float)).T
    values = np.where(defined, values, 0.0)
    found = {
        "utterances": np.array([len(values)], float),
        "defined": defined.sum(axis=0),
        "sums": values.sum(axis=0),
        "squares": np.square(values).sum(axis=0),
    }
    if query.products:
        found["products"] = (values.T @ values)[np.triu_indices(values.shape[1])]
    return found


def _step(query: CentresQuery, centres: Floats, points: Floats, rule: WeightedMinimum) -> Arrays:
    lengths = np.square(points).sum(axis=1)
    bounds = np.cumsum([group.candidates * group.clusters for group in query.groups])[:-1]
    sums, totals, objectives = [], [], []
    for group, own in zip(query.groups, np.split(centres, bounds), strict=True):

        def weigh(squared: Floats, fuzzifier: float | None = group.fuzzifier) -> Floats:
            return shares(squared, fuzzifier) ** (fuzzifier or 1)

        flat = np.maximum(np.square(own).sum(axis=1)[:, None] - 2 * own @ points.T + lengths, 0)
        squared = flat.reshape(group.candidates, group.clusters, -1).swapaxes(0, 1)
        weights = rule.divided(squared, weigh).swapaxes(0, 1).reshape(flat.shape)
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


def _labels(router: Router, features: Features, rule: WeightedMinimum) -> Floats:
    squared = _squared(router, features)[:, None]
    return rule.divided(squared, lambda costs: shares(costs, router.fuzzifier))[:, 0]


def _unit_columns(blocks: Sequence[Block], features: Features) -> Floats:
    """Back to unit variance in each column, or the penalty would weigh more on wide blocks."""
    return np.hstack([b.place(features[b.name]) * np.sqrt(b.width) for b in blocks])


def _joint(router: Router, features: Features, rule: WeightedMinimum) -> Arrays:
    labels, joint = _labels(router, features, rule), []
    for column in _unit_columns(router.blocks, features).T:
        inside = np.equal.outer(np.arange(BINS), np.searchsorted(_EDGES, column))
        joint.append([rule.histogram(inside * cluster) for cluster in labels])
    return {"joint": np.array(joint)}


def _softmin(costs: Floats) -> Floats:
    odds = np.exp(costs.min(axis=0) - costs)
    return np.asarray(odds / odds.sum(axis=0))


def _slope(
    query: GradientQuery, coefficients: Floats, features: Features, rule: WeightedMinimum
) -> Arrays:
    points = _unit_columns([b for b in query.router.blocks if b.name in query.predictors], features)
    points = np.hstack([points, np.ones((len(points), 1))])
    predicted = rule.divided(-(coefficients @ points.T)[:, None], _softmin)[:, 0]
    residuals = predicted - _labels(query.router, features, rule)
    if (rule.covered(residuals) != residuals).any():  # all or none, since the rows sum to zero
        residuals = np.zeros_like(residuals)
    first, second = np.triu_indices(len(coefficients), 1)

    def by_pair(values: Floats) -> Floats:
        pairs = rule.covered(values[first] * values[second])
        return np.array([points.T * weights @ points for weights in pairs])

    return {
        "gradient": residuals @ points,
        "curvature": by_pair(predicted),
        "spread": -by_pair(residuals),
    }


def _degrees(query: MembershipHistogramQuery, features: Features, rule: WeightedMinimum) -> Arrays:
    degrees = shares(_squared(query.router, features), query.router.fuzzifier)
    bins = np.searchsorted(query.edges, degrees, side="right")
    inside = np.equal.outer(np.arange(len(query.edges) + 1), bins).sum(axis=1, dtype=float)
    return {"counts": rule.histogram(inside)}


def _profile(query: ProfileQuery, features: Features, rule: WeightedMinimum) -> Arrays:
    values = np.hstack([features[name] for name in query.described]).T
    defined, fuzzifier = np.isfinite(values), query.router.fuzzifier
    squared, sums, totals = _squared(query.router, features)[:, None], [], []
    for known, column in zip(defined, np.where(defined, values, 0.0), strict=True):

        def weigh(costs: Floats, known: Floats = known) -> Floats:
            return shares(costs, fuzzifier) * known

        weights = rule.divided(squared, weigh)[:, 0]
        sums.append(weights @ column)
        totals.append(weights.sum(axis=1))
    return {"sums": np.array(sums), "weights": np.array(totals)}
