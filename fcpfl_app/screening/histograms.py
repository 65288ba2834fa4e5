"""A site's part in `xgboost-histogram`: its gradients, summed by node, feature and bin."""

from statistics import NormalDist

import numpy as np

from fcpfl_app.base.values import Floats
from fcpfl_app.privacy.minimum import NO_MINIMUM, SpeakerMinimum
from fcpfl_app.screening.cases import Cases, Integers, softmax

BINS = 16
# The bins are fixed on the shared scale, so that no edge is any recording's value.
EDGES = np.array([NormalDist().inv_cdf(number / BINS) for number in range(1, BINS)])
CLOSED = -1  # in place of the feature of a node that is not split


def binned(values: Floats) -> Integers:
    return np.searchsorted(EDGES, values)


def gradient_pairs(cases: Cases, margins: Floats, exponent: float) -> Floats:
    """XGBoost's first and second derivatives of the loss, by output and row."""
    if cases.scores is None:
        expected = softmax(margins)
        second = 2 * expected * (1 - expected)
    else:
        expected, second = margins, np.ones_like(margins)
    return np.asarray(np.array([(expected - cases.targets).T, second.T]) * cases.weights(exponent))


def nodes_of(bins: Integers, splits: Integers) -> Integers:
    """By output and row, the node that it reaches on the open level, or CLOSED if it has stopped.

    `splits` has each tree's features and thresholds so far, level by level.
    """
    rows, trees = np.arange(len(bins)), np.arange(len(splits))[:, None]
    nodes, first = np.zeros((len(splits), len(bins)), int), 0
    while first < splits.shape[1]:
        feature, threshold = np.moveaxis(splits[trees, first + np.maximum(nodes, 0)], -1, 0)
        below = 2 * nodes + (bins[rows, feature] >= threshold)
        nodes, first = np.where((nodes < 0) | (feature < 0), CLOSED, below), 2 * first + 1
    return nodes


def summed(
    bins: Integers, pairs: Floats, speakers: Integers, splits: Integers, minimum: SpeakerMinimum
) -> Floats:
    """The two derivatives, by output, open node, feature and bin."""
    shape = (len(splits), splits.shape[1] + 1, bins.shape[1], BINS)
    nodes, size = nodes_of(bins, splits), np.prod(shape)
    trees, rows = np.nonzero(nodes >= 0)
    node = trees * shape[1] + nodes[trees, rows]
    starts = (node[:, None] * shape[2] + np.arange(shape[2])) * BINS
    cells, pairs = starts + bins[rows], pairs[:, trees, rows]
    if minimum != NO_MINIMUM:
        # One row stands for each speaker in a node, so that nobody counts in two bins.
        first = np.unique(node * (speakers.max() + 1) + speakers[rows], return_index=True)[1]
        people = np.bincount(cells[first].ravel(), None, size).reshape(-1, BINS)
        cells = starts + _merged(people, minimum).ravel()[cells]
        pairs = pairs * minimum.each_met(np.bincount(node[first])[node])
    totals = [np.bincount(cells.ravel(), np.repeat(each, shape[2]), size) for each in pairs]
    return np.array(totals, np.float32).reshape(2, *shape)


def _merged(people: Integers, minimum: SpeakerMinimum) -> Integers:
    """Where each bin's rows are counted. Neighbours join, at their mean, until they have enough."""
    later = people.sum(axis=1, keepdims=True) - people.cumsum(axis=1)
    groups, group, run = np.zeros_like(people), np.arange(len(people)) * BINS, people[:, 0] * 0
    for place in range(BINS):
        groups[:, place], run = group, run + people[:, place]
        whole = minimum.each_met(np.minimum(run, later[:, place]))
        group, run = group + whole, np.where(whole, 0, run)
    count, moment = (
        np.bincount(groups.ravel(), weights.ravel(), people.size)
        for weights in (people, people * np.arange(BINS))
    )
    return np.asarray(np.rint(moment / np.maximum(count, 1)).astype(int)[groups])
