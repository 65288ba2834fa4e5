"""The exported model: a folder of safetensors and JSON that needs nothing else."""

from collections.abc import Iterable
from pathlib import Path

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import atomic_folder, write_versioned
from fcpfl_app.base.model_folder import FORMAT, card_of, weights_path
from fcpfl_app.base.values import Value, Weights
from fcpfl_app.base.weights import read_weights, write_weights
from fcpfl_app.clustering.router import Router
from fcpfl_app.recognition.layout import Layout
from fcpfl_app.speech.backbone import Backbone, copy_backbone
from fcpfl_app.speech.spec import ModelSpec

Files = dict[str, list[int]]  # for each site, the file that holds each network


class StoredRouter(Router):
    blended: bool = False  # whether the clusters are adapters in one network


class Card(Value):
    """model.json. Format 1 has a file for each network, and says whose parts they are thus."""

    method: str
    synthetic: bool
    model: ModelSpec
    router: StoredRouter
    slots: list[int] | Files  # for everyone, or by site where sites have different models

    @classmethod
    def of(
        cls,
        method: str,
        synthetic: bool,
        model: ModelSpec,
        layout: Layout,
        by_site: Files | None = None,
    ) -> "Card":
        router = StoredRouter(**dict(layout.router), blended=layout.mixes_adapters)
        slots = list(range(len(layout.networks))) if by_site is None else by_site
        return cls(method=method, synthetic=synthetic, model=model, router=router, slots=slots)

    @property
    def layout(self) -> Layout:
        router = Router.model_validate(self.router.model_dump(exclude={"blended"}))
        if self.router.blended:
            return Layout(router=router, owners=("shared", "cluster"))
        return Layout(router=router, owners=("cluster",)) if router.blocks else Layout()


def export(folder: Path, card: Card, backbone: Backbone, files: Iterable[Weights]) -> None:
    with atomic_folder(folder) as new:
        if card.slots:
            copy_backbone(backbone, new / "backbone")
        for number, weights in enumerate(files):
            write_weights(weights_path(new, number), weights)
        write_versioned(new / "model.json", FORMAT, card.model_dump(mode="json"))


def read_card(folder: Path) -> Card:
    return card_of(folder, Card, "asr")


def read_networks(folder: Path, card: Card, site: str | None) -> list[Weights]:
    """The weights of each network. `site` says whose, if sites have different models."""
    files = card.slots
    if not files:
        raise InputError(
            f"{folder} holds no weights, since each hospital's {card.method} model stays at that "
            "hospital. Use the model folder in the hospital's own records."
        )
    if isinstance(files, dict):
        if site is None or site not in files:
            raise InputError(
                f"{card.method} gives each site its own model. "
                f"Add --site with one of: {', '.join(files)}."
            )
        files = files[site]
    return [read_weights(weights_path(folder, number)) for number in files]
