"""Standardisation and PCA from summed moments, so that no feature vector need leave a site."""

from collections.abc import Sequence

import numpy as np

from fcpfl_app.base.values import Floats, Weights
from fcpfl_app.privacy import aggregation
from fcpfl_app.screening.names import FeatureSet

COMPONENTS = 80
LIMIT = 4.0  # in standard deviations: a few odd recordings must not steer the MLP


def moments(values: Floats, name: FeatureSet) -> Weights:
    """Products between columns are summed only where PCA needs them."""
    exact = values.astype(np.float64)
    squares = exact.T @ exact if name == "wav2vec-pca" else np.square(exact).sum(axis=0)
    return {"count": np.array([float(len(exact))]), "sums": exact.sum(axis=0), "squares": squares}


def plausible(found: Weights) -> bool:
    if found.keys() != {"count", "sums", "squares"} or found["count"].shape != (1,):
        return False
    width = found["sums"].size
    return (
        found["sums"].shape == (width,)
        and found["squares"].shape in ((width,), (width, width))
        and all(np.isfinite(value).all() for value in found.values())
        and bool(found["count"][0] > 0)
    )


def fit(moments_by_site: Sequence[Weights]) -> Weights:
    summed = aggregation.total(moments_by_site, aggregation.shapes_of(moments_by_site[0]))
    count, sums, squares = (summed[key] for key in ("count", "sums", "squares"))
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


def apply(scaler: Weights, values: Floats) -> Floats:
    centred = values - scaler["mean"]
    if "axes" in scaler:
        centred = centred @ scaler["axes"]
    return np.clip(centred / scaler["deviation"], -LIMIT, LIMIT).astype(np.float32)
