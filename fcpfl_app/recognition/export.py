"""The exported model: a folder that needs nothing else."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import (
    atomic_folder,
    content_hash,
    link_or_copy,
    write_atomically,
    write_versioned,
)
from fcpfl_app.base.model_folder import BACKBONE, FORMAT, backbone_in, card_of, weights_path
from fcpfl_app.base.values import Value, Weights
from fcpfl_app.base.weights import read_weights, write_weights
from fcpfl_app.clustering.router import Router
from fcpfl_app.corpus.textfile import read_bytes
from fcpfl_app.recognition.layout import Layout
from fcpfl_app.speech import language_models
from fcpfl_app.speech.backbone import Backbone, copy_backbone
from fcpfl_app.speech.decoder_spec import DecoderSpec
from fcpfl_app.speech.spec import ModelSpec

Files = dict[str, list[int]]  # for each site, the file that holds each network
_LANGUAGE_MODEL = "language-model"
_GREEDY = DecoderSpec()
_README = f"""\
This whole folder is the trained model, and only fcpfl reads it.

{BACKBONE} is the model from BEFORE training. transformers will load it, but it has learnt
nothing from your speech. To use the trained model elsewhere, run one of these:

    fcpfl export THIS_FOLDER --to transformers --out NEW_FOLDER
    fcpfl export THIS_FOLDER --to onnx --out NEW_FOLDER
"""


class StoredRouter(Router):
    blended: bool = False  # whether the clusters are adapters in one network


class Card(Value):
    """model.json. There is a file for each network, and `slots` says whose they are."""

    method: str
    synthetic: bool
    model: ModelSpec
    router: StoredRouter
    slots: list[int] | Files  # for everyone, or by site where sites have different models
    decoder: DecoderSpec = _GREEDY  # format 1 has none
    vad: bool = False  # whether transcribing looks for a voice first. Older cards lack it.

    @classmethod
    def of(
        cls,
        method: str,
        synthetic: bool,
        model: ModelSpec,
        layout: Layout,
        by_site: Files | None = None,
        decoder: DecoderSpec = _GREEDY,
        vad: bool = True,
    ) -> "Card":
        router = StoredRouter(**dict(layout.router), blended=layout.mixes_adapters)
        slots = list(range(len(layout.networks))) if by_site is None else by_site
        return cls(
            method=method,
            synthetic=synthetic,
            model=model,
            router=router,
            slots=slots,
            decoder=decoder,
            vad=vad,
        )

    @property
    def layout(self) -> Layout:
        router = Router.model_validate(self.router.model_dump(exclude={"blended"}))
        if self.router.blended:
            return Layout(router=router, owners=("shared", "cluster"))
        return Layout(router=router, owners=("cluster",)) if router.blocks else Layout()


def export(folder: Path, card: Card, backbone: Backbone | Path, files: Iterable[Weights]) -> None:
    """A path is another exported model, whose copy of the backbone is shared to save space."""
    with atomic_folder(folder) as new:
        if card.slots:
            if isinstance(backbone, Path):
                shutil.copytree(backbone_in(backbone), new / BACKBONE, copy_function=link_or_copy)
            else:
                copy_backbone(backbone, new / BACKBONE)
            write_atomically(new / "README.txt", _README)
            if digest := card.decoder.own_digest:
                write_atomically(new / _LANGUAGE_MODEL, language_models.content(digest))
        for number, weights in enumerate(files):
            write_weights(weights_path(new, number), weights)
        write_card(new, card)


def write_card(folder: Path, card: Card) -> None:
    write_versioned(folder / "model.json", FORMAT, card.model_dump(mode="json"))


def read_card(folder: Path) -> Card:
    return card_of(folder, Card, "asr")


def restore_language_model(folder: Path, digest: str) -> None:
    """Put the folder's copy of a user's language model where decoders look for it."""
    path = folder / _LANGUAGE_MODEL
    if not path.is_file() or content_hash(path) != digest:
        raise InputError(f"{path} is missing or damaged, so copy the whole model folder again.")
    language_models.keep(read_bytes(path), digest)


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
