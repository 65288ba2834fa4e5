"""Two-stage feature selection from soft pseudo-labels: a filter (Eq. 8), then L1 (Eq. 9)."""

import numpy as np
from scipy.special import rel_entr
from sklearn.linear_model import LogisticRegression

from fcpfl_app.clustering.router import ClusteringError, Evidence
from fcpfl_app.values import Floats

FILTERED, SELECTED, STABLE = 7, 3, 0.6
_REPEATS, _BINS = 30, 5
_PENALTY = 0.01  # lambda per utterance, so that sparsity does not depend on the amount of data


def weighted_information(column: Floats, degrees: Floats) -> float:
    """Eq. 8 over N, in nats: each utterance adds its memberships to its value's quantile bin."""
    edges = np.quantile(column, np.arange(1, _BINS) / _BINS)
    joint = np.zeros((_BINS, degrees.shape[1]))
    np.add.at(joint, np.searchsorted(edges, column), degrees / len(column))
    return float(rel_entr(joint, np.outer(joint.sum(axis=1), joint.sum(axis=0))).sum())


def sparse_coefficients(points: Floats, degrees: Floats, penalty: float) -> Floats:
    """Eq. 9, with an intercept: an utterance appears once per cluster, weighted by membership."""
    count, clusters = degrees.shape
    model = LogisticRegression(
        C=1 / penalty, l1_ratio=1.0, solver="saga", tol=1e-4, max_iter=5000, random_state=0
    )
    labels = np.tile(np.arange(clusters), count)
    model.fit(np.repeat(points, clusters, axis=0), labels, sample_weight=degrees.ravel())
    return np.asarray(model.coef_)


def select(
    blocks: dict[str, Floats], degrees: Floats, seed: int
) -> tuple[list[str], dict[str, Evidence]]:
    """The chosen features, best first, and the evidence on each candidate."""
    information = {
        name: max(weighted_information(column, degrees) for column in block.T)
        for name, block in blocks.items()
    }
    kept = sorted(blocks, key=lambda name: -information[name])[:FILTERED]
    # Back to unit variance in each column, or the penalty would weigh more on wide blocks.
    points = np.hstack([blocks[name] * np.sqrt(blocks[name].shape[1]) for name in kept])
    bounds = np.cumsum([blocks[name].shape[1] for name in kept])[:-1]
    random = np.random.default_rng(seed)
    norms = np.zeros((_REPEATS, len(kept)))
    for repeat in range(_REPEATS):
        drawn = random.integers(len(points), size=len(points))
        weights = sparse_coefficients(points[drawn], degrees[drawn], _PENALTY * len(points))
        parts = zip(
            np.split(points, bounds, axis=1), np.split(weights, bounds, axis=1), strict=True
        )
        # A feature's importance is how far it moves the logits.
        norms[repeat] = [np.linalg.norm((block @ w.T).std(axis=0)) for block, w in parts]
    frequency = dict(zip(kept, (norms > 1e-6).mean(axis=0).tolist(), strict=True))
    importance = dict(zip(kept, norms.mean(axis=0).tolist(), strict=True))
    stable = sorted((n for n in kept if frequency[n] >= STABLE), key=lambda n: -importance[n])
    if not stable:
        raise ClusteringError(
            "No feature separates the coordinator's utterances reliably. "
            'Add server rows, or name the features, as in features = "mfcc+pause-rate".'
        )
    evidence = {
        name: Evidence(
            information=value, frequency=frequency.get(name), importance=importance.get(name)
        )
        for name, value in information.items()
    }
    return stable[:SELECTED], evidence
