"""FL-TAC's grouping of the sites' adapters by likeness."""

from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np

from fcpfl_app.base.parts import Part
from fcpfl_app.base.values import Weights
from fcpfl_app.coordinator.recognition.model import EVERYONE, FederatedModel, arrays_of
from fcpfl_app.privacy.aggregation import Average, weight_of, without_weight

Updates = Mapping[tuple[str, Part], Weights]  # by site and part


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


def regroup(model: FederatedModel, updates: Updates, sites: Sequence[str], seed: int) -> None:
    """Serve each adapter's site the mean of the adapters that are like it.

    Likeness is no sum, so this needs the sites' single replies. A site that did not train a
    cluster follows the site that counted most in it.
    """
    keys = sorted(updates)
    trained = [without_weight(updates[key]) for key in keys]
    labels = group_alike(trained, model.layout.router.clusters, seed)
    means = {}
    for label in set(labels):
        average = Average(model.weights(*keys[0]))
        for key in compress(keys, (own == label for own in labels)):
            average.add(updates[key])
        means[label] = arrays_of(average.result())
    served = {key: means[label] for key, label in zip(keys, labels, strict=True)}
    everyone = {*sites, *model.sites}
    for part in {part for _, part in keys}:
        heaviest = max((key for key in keys if key[1] == part), key=lambda k: weight_of(updates[k]))
        model.held.pop((EVERYONE, part), None)
        for site in sorted(everyone):
            model.held[site, part] = served.get((site, part), served[heaviest])
