"""The exported classifier, and its use on new recordings."""

from pathlib import Path
from typing import Literal

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import atomic_folder, write_versioned
from fcpfl_app.base.model_folder import FORMAT, card_of
from fcpfl_app.base.values import Floats, Items, Text, Value, Weights
from fcpfl_app.base.weights import read_weights, write_weights
from fcpfl_app.corpus import audio
from fcpfl_app.corpus.clips import Clip
from fcpfl_app.screening import extraction, scaling
from fcpfl_app.screening.cases import softmax
from fcpfl_app.screening.learners import LEARNERS
from fcpfl_app.screening.names import FeatureSet, Paradigm, Settings, needs_backbone
from fcpfl_app.screening.usable import unmeasurable
from fcpfl_app.speech import backbone as backbones
from fcpfl_app.speech import families
from fcpfl_app.speech.backbone import copy_backbone

_WEIGHTS, _SCALER = "model-0.safetensors", "scaler.safetensors"


class Card(Value):
    task: Literal["screening"] = "screening"
    labels: Items[Text]
    features: FeatureSet
    paradigm: Paradigm
    settings: Settings
    synthetic: bool


def export(
    folder: Path, card: Card, model: Weights, scaler: Weights, backbone: backbones.Backbone | None
) -> None:
    with atomic_folder(folder) as new:
        if backbone and needs_backbone(card.features):
            copy_backbone(backbone, new / "backbone")
        write_weights(new / _WEIGHTS, model)
        write_weights(new / _SCALER, scaler)
        write_versioned(new / "model.json", FORMAT, card.model_dump(mode="json"))


class Predictor:
    def __init__(self, folder: Path, device: str = "auto") -> None:
        self.card = card_of(folder, Card, "screening")
        extraction.require([self.card.features])
        self._model, self._scaler = (read_weights(folder / name) for name in (_WEIGHTS, _SCALER))
        embeds = needs_backbone(self.card.features)
        backbone = families.exported_with(folder) if embeds else None
        self._extractor = extraction.Extractor(None, backbone, device)

    def probabilities(self, path: Path) -> dict[str, float]:
        wave = audio.read(path, longest=audio.MAX_RECORDING_SECONDS)
        return self.probabilities_of(wave, str(path))

    def probabilities_of(self, wave: Floats, name: str) -> dict[str, float]:
        """From 16 kHz mono samples. `name` is what an error calls them."""
        clip, card = Clip.of(wave), self.card
        if problem := unmeasurable(clip, None):
            raise InputError(f"{name} {problem[1]}")
        try:
            values = scaling.apply(self._scaler, self._extractor.vector(clip, card.features)[None])
        except InputError as error:
            raise InputError(f"{name} cannot be measured. {error}") from error
        margins = LEARNERS[card.settings.model].margins(self._model, values, len(card.labels))
        return dict(zip(card.labels, softmax(margins)[0].tolist(), strict=True))
