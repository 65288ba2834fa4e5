"""A method is a frozen value that the one training loop reads."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:  # these load NumPy, which the command's help does without
    from fcpfl_app.clustering.fitting import Kind
    from fcpfl_app.recognition.layout import Owners


@dataclass(frozen=True)
class Method:
    name: str = field(compare=False)
    summary: str = field(compare=False)
    # How far training goes: not at all, the warm-up, rounds at the sites, or rounds on pooled data.
    training: Literal["none", "warm-up", "federated", "pooled"] = "federated"
    # "blended" is fuzzy too, but with one model, in which each cluster has a small adapter.
    routing: Literal["single", "hard", "fuzzy", "blended"] = "single"
    # What hard routing clusters: FCPFL's selected features, or one feature as it comes.
    feature: Literal["selected", "embedding", "chardiv"] = "selected"
    # Whether a cluster's model trains on all of a site's utterances, or only on the cluster's.
    trains_on_all: bool = False
    # Whose updates are averaged: those for one cluster, one site's, or those that are alike.
    sharing: Literal["cluster", "site", "similar"] = "cluster"
    averaging: Literal["membership", "equal"] = "membership"
    proximal: bool = False
    warms_up: bool = True  # if not, it starts from the pre-trained model and hears only its site
    fewest_steps: int = 0  # in a round. A site with little speech takes more epochs to reach them.
    tuning: Literal["lora", "full"] | None = None  # None follows the run's config

    @property
    def owners(self) -> "Owners":
        """Whose parts its model has."""
        if self.routing == "blended":
            return ("shared", "cluster")
        if self.routing != "single":
            return ("cluster",)
        return ("site",) if self.sharing == "site" else ("shared",)

    @property
    def needs_single_replies(self) -> bool:
        """Whether the coordinator compares the sites' updates, where other methods only add."""
        return self.sharing == "similar"

    @property
    def needs_posteriors(self) -> bool:
        """Whether it counts the frame posteriors that only a CTC model gives."""
        return self.feature == "chardiv"

    @property
    def takes_own_parts(self) -> bool:
        """Whether `personalise` applies to it, as it does to all that train at the sites."""
        return self.training == "federated"

    @property
    def joins(self) -> bool:
        """Whether sites learn from one another without pooling their speech."""
        return self.training == "federated" and self.sharing != "site"


Catalogue = Mapping[str, Method]

PRETRAINED = Method("pretrained", "The backbone as it comes", training="none")
FCPFL = Method("fcpfl", "One model per fuzzy cluster, weighted by membership", routing="fuzzy")
FCPFL_PLUS = Method(
    "fcpfl-plus",
    "One shared adapter, and small cluster adapters mixed by membership",
    routing="blended",
    tuning="lora",
)


def kind_of(method: Method) -> "Kind | None":
    if method.routing == "single":
        return None
    return method.feature if method.routing == "hard" else method.routing
