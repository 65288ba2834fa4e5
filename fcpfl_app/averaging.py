"""Combining the sites' updates."""

from collections.abc import Sequence

import numpy as np

from fcpfl_app.values import Weights


def weighted_average(models: Sequence[Weights], weights: Sequence[float]) -> Weights:
    """Eq. 6."""
    shares = np.array(weights, np.float64) / sum(weights)
    return {
        name: np.asarray(
            sum(
                share * model[name].astype(np.float64)
                for share, model in zip(shares, models, strict=True)
            ),
            np.float32,
        )
        for name in models[0]
    }


def fits(update: Weights, model: Weights) -> bool:
    return update.keys() == model.keys() and all(
        value.shape == model[name].shape and np.isfinite(value).all()
        for name, value in update.items()
    )


def group_alike(models: Sequence[Weights], groups: int, seed: int) -> list[int]:
    """k-means on the models' weights."""
    from sklearn.cluster import KMeans

    # The Gram matrix gives the same distances in as many dimensions as there are models.
    gram = np.zeros((len(models), len(models)))
    for name in models[0]:
        flat = np.array([model[name].ravel() - models[0][name].ravel() for model in models], float)
        gram += flat @ flat.T
    values, vectors = np.linalg.eigh(gram)
    points = vectors * np.sqrt(np.maximum(values, 0))
    fitted = KMeans(min(groups, len(models)), n_init=10, random_state=seed).fit(points)
    return [int(label) for label in fitted.labels_]
