"""Which parts a model has, and how utterances reach them.

A network is the parts that run together in one forward pass. A model whose only parts are the
clusters' has a network for each cluster. Any other has one network, in which clusters' parts are
small adapters that are mixed by membership.
"""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from fcpfl_app.base.parts import Part
from fcpfl_app.base.values import Floats, Value, Weights
from fcpfl_app.clustering.router import Router
from fcpfl_app.speech import adapters

Owners = tuple[Literal["shared", "cluster", "site"]] | tuple[Literal["shared"], Literal["cluster"]]


class Layout(Value):
    """With no arguments, one shared model."""

    router: Router = Router()
    owners: Owners = ("shared",)

    @property
    def mixes_adapters(self) -> bool:
        return len(self.owners) > 1

    @property
    def fuses_posteriors(self) -> bool:
        """Whether an utterance can pass through several networks (Eq. 7)."""
        return len(self.networks) > 1 and self.router.fuzzifier is not None

    @property
    def networks(self) -> list[list[Part]]:
        clusters = [Part("cluster", number) for number in range(self.router.clusters)]
        if self.owners == ("cluster",):
            return [[part] for part in clusters]
        return [[Part(self.owners[0]), *(clusters if self.mixes_adapters else [])]]

    def join(self, parts: Mapping[Part, Weights], network: int) -> Weights:
        """A network's parts as the weights that a recogniser takes."""
        base, *others = (parts[part] for part in self.networks[network])
        return adapters.stack(base, others)

    def split(self, weights: Weights, network: int) -> dict[Part, Weights]:
        """The reverse of `join`."""
        base, others = adapters.unstack(weights)
        return dict(zip(self.networks[network], [base, *others], strict=True))

    @property
    def of_one_mix(self) -> "Layout":
        """That of the network which `mixed` gives."""
        return Layout(owners=self.owners) if self.mixes_adapters else Layout()

    def mixed(self, networks: Sequence[Weights], mix: Floats) -> Weights:
        """One network for a fixed mix of the clusters. Whole networks are averaged by it."""
        if self.mixes_adapters:
            return adapters.merged(networks[0], mix)
        return {
            name: np.average([each[name] for each in networks], 0, mix).astype(np.float32)
            for name in networks[0]
        }

    def training_weights(self, memberships: Floats) -> Floats:
        """Eq. 5, by cluster. Adapters are trained in the shares in which they will be used."""
        if self.mixes_adapters:
            return self.router.fusion_weights(memberships)
        return self.router.valid(memberships)

    def for_network(self, by_cluster: Floats, network: int) -> tuple[Floats, Floats]:
        """Each utterance's weight in that network, and its mix of the network's adapters."""
        if self.mixes_adapters:
            return np.ones(len(by_cluster)), by_cluster
        return by_cluster[:, network], by_cluster[:, :0]
