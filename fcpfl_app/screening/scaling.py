"""Standardisation and PCA from summed moments, so that no feature vector need leave a site."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fcpfl_app.base.values import Floats, Weights
from fcpfl_app.privacy import aggregation
from fcpfl_app.screening.names import FeatureSet

COMPONENTS = 80
# Beside the features' moments: each label's count, or the score's sum and sum of squares.
# In a scaler the second holds the score's mean and standard deviation.
LABELS, SCORE = "labels", "score"
LIMIT = 4.0  # in standard deviations: a few odd recordings must not steer the MLP
# In standard deviations, so that no one feature decides; and the mean square that is too far.
_FARTHEST, _STRANGE = 5.0, 2.5


def moments(values: Floats, name: FeatureSet) -> Weights:
    """Products between columns are summed only where PCA needs them."""
    exact = values.astype(np.float64)
    squares = exact.T @ exact if name == "wav2vec-pca" else np.square(exact).sum(axis=0)
    return {"count": np.array([float(len(exact))]), "sums": exact.sum(axis=0), "squares": squares}


def plausible(found: Weights) -> bool:
    if found.keys() - {LABELS, SCORE} != {"count", "sums", "squares"}:
        return False
    width = found["sums"].size
    return (
        found["count"].shape == (1,)
        and found["sums"].shape == (width,)
        and found["squares"].shape in ((width,), (width, width))
        and all(np.isfinite(value).all() for value in found.values())
        and bool(found["count"][0] > 0)
    )


def fit(moments_by_site: Sequence[Weights]) -> Weights:
    summed = aggregation.total(moments_by_site, aggregation.shapes_of(moments_by_site[0]))
    scaler = _of_features(*(summed[key] for key in ("count", "sums", "squares")))
    if SCORE in summed:
        mean, square = summed[SCORE] / summed["count"]
        variance = square - mean**2
        scaler[SCORE] = np.array([mean, np.sqrt(variance) if variance > 1e-12 * square else 0])
    return scaler | ({LABELS: summed[LABELS]} if LABELS in summed else {})


def _of_features(count: Floats, sums: Floats, squares: Floats) -> Weights:
    mean = sums / count
    if squares.ndim == 1:
        variance = squares / count - np.square(mean)
        constant = variance <= 1e-12 * np.square(mean)  # all that is left is rounding
        return {"mean": mean, "deviation": np.sqrt(np.where(constant, 1.0, variance))}
    variances, axes = np.linalg.eigh(squares / count - np.outer(mean, mean))
    kept = min(COMPONENTS, max(1, int((variances > 1e-9 * variances[-1]).sum())))
    variances, axes = variances[::-1][:kept], axes[:, ::-1][:, :kept]
    signs = np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(kept)])
    deviation = np.sqrt(np.maximum(variances, 1e-24))
    return {"mean": mean, "axes": np.ascontiguousarray(axes * signs), "deviation": deviation}


def inputs(scaler: Weights, values: Floats) -> Floats:
    """What exported trees take: the features as they are, or their principal components."""
    return np.asarray((values - scaler["mean"]) @ scaler["axes"]) if "axes" in scaler else values


def _standard(scaler: Weights, values: Floats) -> Floats:
    centred = values - scaler["mean"]
    if "axes" in scaler:
        centred = centred @ scaler["axes"]
    return np.asarray(centred / scaler["deviation"])


def apply(scaler: Weights, values: Floats) -> Floats:
    return np.clip(_standard(scaler, values), -LIMIT, LIMIT).astype(np.float32)


def unlike_training(scaler: Weights, values: Floats) -> NDArray[np.bool_]:
    """Whether each row is far from the training mean. Their own mean square is 1."""
    squares = np.minimum(np.square(_standard(scaler, values)), _FARTHEST**2)
    return np.asarray(squares.mean(axis=1) > _STRANGE)


def scaled_scores(scaler: Weights, scores: Floats) -> Floats:
    """One site's scores may all be the same, and then they all become zero."""
    mean, deviation = scaler[SCORE]
    return np.asarray((scores - mean) / (deviation or 1), np.float32)


def as_scores(scaler: Weights, margins: Floats) -> Floats:
    mean, deviation = scaler[SCORE]
    return np.asarray(mean + deviation * margins[:, 0])
