"""The folder of an exported screening model."""

from pathlib import Path
from typing import Literal

from fcpfl_app.base.files import atomic_folder, write_versioned
from fcpfl_app.base.model_folder import BACKBONE, FORMAT, card_of
from fcpfl_app.base.values import Items, Text, Value, Weights
from fcpfl_app.base.weights import read_weights, write_weights
from fcpfl_app.screening.calibration import Calibration
from fcpfl_app.screening.extraction import Tools
from fcpfl_app.screening.names import FeatureSet, Paradigm, Settings, Source, needs_backbone
from fcpfl_app.speech import families, sentences
from fcpfl_app.speech.backbone import copy_backbone

_WEIGHTS, _SCALER, _SENTENCES = "model-0.safetensors", "scaler.safetensors", "sentence-model"


class Card(Value):
    """A card of format 1 has none of the fields from `target` on."""

    task: Literal["screening"] = "screening"
    labels: Items[Text]  # none where a score is predicted
    features: FeatureSet
    paradigm: Paradigm
    settings: Settings
    synthetic: bool
    target: Text = ""
    transcripts: Source | None = None
    embeds_sentences: bool = False
    calibration: Calibration | None = None
    beats_baselines: bool | None = None  # None if that is not known

    @property
    def reads_text(self) -> bool:
        return self.transcripts == "manifest"

    @property
    def needs_backbone(self) -> bool:
        return needs_backbone(self.features, self.transcripts)


def _write_card(folder: Path, card: Card) -> None:
    write_versioned(folder / "model.json", FORMAT, card.model_dump(mode="json"))


def export(folder: Path, card: Card, model: Weights, scaler: Weights, tools: Tools) -> None:
    with atomic_folder(folder) as new:
        if tools.backbone and card.needs_backbone:
            copy_backbone(tools.backbone, new / BACKBONE)
        if tools.sentences and card.embeds_sentences:
            tools.sentences.copy_to(new / _SENTENCES)
        write_weights(new / _WEIGHTS, model)
        write_weights(new / _SCALER, scaler)
        _write_card(new, card)


def record_verdict(folder: Path, beats_baselines: bool | None) -> None:
    card = card_of(folder, Card, "screening")
    _write_card(folder, card.model_copy(update={"beats_baselines": beats_baselines}))


def read(folder: Path) -> tuple[Card, Weights, Weights, Tools]:
    """What `export` was given."""
    card = card_of(folder, Card, "screening")
    tools = Tools(
        families.exported_with(folder) if card.needs_backbone else None,
        card.transcripts,
        sentences.in_folder(folder / _SENTENCES) if card.embeds_sentences else None,
    )
    return card, read_weights(folder / _WEIGHTS), read_weights(folder / _SCALER), tools
