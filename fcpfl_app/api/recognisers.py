"""From a caller's MODEL and config keys to the recogniser that they mean."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from baselines import METHODS
from fcpfl_app.api.arguments import ConfigSources, PathLike, as_layer, as_path, sources
from fcpfl_app.base import model_folder
from fcpfl_app.base.errors import InputError
from fcpfl_app.config.keys import Config
from fcpfl_app.config.layers import resolve
from fcpfl_app.config.presets import Layer
from fcpfl_app.config.specs import decoder_spec, language_of, own_decoder
from fcpfl_app.launch.events import ProgressCallback, ProgressEvent
from fcpfl_app.recognition.saved import SavedModel
from fcpfl_app.speech import families, hub, memory
from fcpfl_app.speech.backbone import CtcBackbone
from fcpfl_app.speech.decoder_spec import BUILT_IN, DecoderSpec
from fcpfl_app.speech.spec import ModelSpec
from fcpfl_app.speech.stock import PARAKEET, STOCK

if TYPE_CHECKING:
    from fcpfl_app.recognition.transcriber import Transcriber

USING_KEYS = ("decoder", "language-model", "vocabulary", "language", "device", "precision")
_HUB_NAME = re.compile(r"(\w[\w.-]*)/(\w[\w.-]*)", re.ASCII)


@dataclass(frozen=True)
class Source:
    """Where a model is. Nothing has been downloaded yet."""

    name: str
    exported: Path | None  # None for a stock model

    @classmethod
    def of(cls, model: PathLike) -> Self:
        folder = model_folder.followed(as_path(model, "model"))
        if (folder / "config.json").is_file() and not model_folder.is_exported(folder):
            return cls(str(folder.resolve()), None)
        if folder.exists():
            model_folder.task_of(folder)  # it says what else the folder is
            return cls(str(folder), folder)
        if isinstance(model, str) and _is_hub_name(model):
            return cls(model, None)
        raise InputError(
            f"{folder} does not exist, so it is not an exported model. Give the model folder of a "
            f"finished run, a transformers folder, or a Hugging Face name such as {PARAKEET}."
        )

    @property
    def is_format_1(self) -> bool:
        return self.exported is not None and model_folder.format_of(self.exported) == 1


def _is_hub_name(text: str) -> bool:
    """What looks like a mistyped folder is never sent to the hub, since it may name a patient."""
    if not (parts := _HUB_NAME.fullmatch(text)):
        return False
    if text in STOCK or not hub.needs_download(text):
        return True
    return parts[2] != model_folder.MODEL and not Path(parts[1]).exists()


@dataclass(frozen=True)
class Settings:
    config: Config
    asked: Layer  # the keys that the caller gave, and no defaults

    @classmethod
    def of(
        cls,
        source: Source,
        config: ConfigSources,
        keys: Mapping[str, object],
        allowed: Sequence[str],
        use: str,
    ) -> Self:
        """A file may be a whole run's config. Any other key must be `allowed`."""
        layers: list[Layer] = [{"format": 1}] if source.is_format_1 else []
        asked: dict[str, object] = {}
        for given in (*sources(config), keys):
            layers.append(layer := as_layer(given))
            if isinstance(given, Mapping) and (idle := [k for k in layer if k not in allowed]):
                raise InputError(
                    f"{idle[0]} has no effect on {use}. The keys are {', '.join(allowed)}."
                )
            # Under format 1, a file's rounds were always the federation's alone.
            asked |= {k: v for k, v in layer.items() if k != "rounds" or "format" not in layer}
        return cls(resolve(layers, METHODS), asked)


def open_model(
    source: Source,
    settings: Settings,
    site: str | None,
    report: ProgressCallback,
    *,
    to_train: bool = False,
    patient: str | None = None,
) -> SavedModel:
    """With every check that can be made before its weights are loaded."""
    config = settings.config
    if source.exported:
        model = SavedModel.exported(source.exported, site)
        if patient is not None:
            model = _for_patient(model, str(patient), report)
        if settings.asked.get("language", "auto") != "auto":
            model = model.speaking(config.language_code)
        model = model.decoding(_stored_decoder(model, settings))
    elif site is not None:
        raise InputError(f"{source.name} is one model for all sites. Leave site out.")
    elif patient is not None:
        raise InputError(f"{source.name} is one model for all patients. Leave patient out.")
    else:
        if model_folder.is_exported(trained := Path(source.name).parent):
            note = f"Warning: {source.name} is the UNTRAINED model. The trained one is {trained}."
            report(ProgressEvent("note", note))
        model = _stock(source.name, config, report, to_train)
    if settings.asked.get("decoder") == "beam" and not isinstance(model.backbone, CtcBackbone):
        report(ProgressEvent("note", "Whisper decodes in its own way, without a beam search."))
    memory.check(model.backbone, model.card.model.tuning if to_train else "none", config.device)
    return model


def open_transcriber(
    source: Source,
    config: ConfigSources,
    keys: Mapping[str, object],
    site: str | None,
    patient: str | None,
    vad: bool | None,
    report: ProgressCallback,
) -> "Transcriber":
    settings = Settings.of(source, config, keys, USING_KEYS, "transcribing")
    saved = open_model(source, settings, site, report, patient=patient)
    from fcpfl_app.recognition.transcriber import Transcriber  # it imports torch

    return Transcriber(in_precision(saved, settings, report), settings.config.device, vad=vad)


def in_precision(model: SavedModel, settings: Settings, report: ProgressCallback) -> SavedModel:
    """For transcribing and scoring, which are in fp32 unless int8 is asked for."""
    if settings.config.precision != "int8":
        return model
    from fcpfl_app.speech import hardware, int8

    if not hardware.uses_int8("int8", hardware.pick_device(settings.config.device)):
        why = "int8 needs a CPU with AVX-512 VNNI and a recent PyTorch"
    elif not int8.suits(model.backbone, model.card.model.tuning):
        why = "int8 is not offered for Whisper or for a fully tuned model"
    else:
        return replace(model, int8=True)
    report(ProgressEvent("note", f"{why}, so the model runs in fp32."))
    return model


def _for_patient(model: SavedModel, patient: str, report: ProgressCallback) -> SavedModel:
    if not (own := model.for_patient(patient)):
        note = "had too few rows for a part of their own, or it did not help"
        report(ProgressEvent("note", f"{patient} {note}. The site's model is used."))
    return own or model


def _stock(name: str, config: Config, report: ProgressCallback, to_train: bool) -> SavedModel:
    own_decoder(config)  # so that a bad file costs no download
    if notice := hub.download_notice(name):
        if name in STOCK:
            machine = memory.Machine(memory.host_bytes(), memory.cards(config.device))
            machine.check(name, STOCK[name].weight_bytes, config.tuning if to_train else "none")
        report(ProgressEvent("note", notice))
    backbone = families.find(name)
    backbone = backbone.speaking(language_of(config, backbone))
    if to_train and config.frozen_layers >= backbone.layers:
        raise InputError(
            f"frozen-layers is {config.frozen_layers}, and {name} has {backbone.layers} layers. "
            "Leave at least one to train."
        )
    spec = ModelSpec(
        backbone=name,
        tuning=config.tuning if to_train else "lora",  # full tuning would copy every weight
        frozen_layers=config.frozen_layers if to_train else 0,
        lora_rank=config.lora_rank,
        language=backbone.language,
    )
    return SavedModel.stock(backbone, spec, decoder_spec(config, backbone))


def _stored_decoder(model: SavedModel, settings: Settings) -> DecoderSpec:
    """Only what the caller asked for changes."""
    stored, config, asked = model.card.decoder, settings.config, settings.asked
    if "decoder" not in asked:
        aided = config.decoder_files or asked.get("language-model") == "auto"
        config = config.model_copy(update={"decoder": "beam" if aided else stored.kind})
    wanted = decoder_spec(config, model.backbone)
    if "greedy" in (stored.kind, wanted.kind):
        return wanted
    if "language-model" in asked or stored.language_model == BUILT_IN:  # which needs English
        keeps = stored.language_model == wanted.language_model
    else:
        keeps = True
    vocabulary = wanted.vocabulary if asked.get("vocabulary") else stored.vocabulary
    return (stored if keeps else wanted).model_copy(update={"vocabulary": vocabulary})
