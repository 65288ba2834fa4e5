"""FL-TAC's grouping of the sites' adapters by likeness."""

from collections.abc import Sequence

import numpy as np

from fcpfl_app.base.values import Weights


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
