"""The parts of a config that the layers below it take."""

from typing import NamedTuple

from fcpfl_app.base.errors import InputError
from fcpfl_app.config.keys import Config
from fcpfl_app.corpus import splits
from fcpfl_app.speech import language_models
from fcpfl_app.speech.backbone import Backbone, CtcBackbone
from fcpfl_app.speech.decoder_spec import BUILT_IN, DecoderSpec
from fcpfl_app.speech.spec import AdaptationSpec, Augmentation, TrainingSpec
from fcpfl_app.speech.vocabulary import read_vocabulary


class _Auto(NamedTuple):
    """What "auto" stands for in a family.

    Stored configs say "auto" too, so a changed value needs a new config format that keeps the old.
    """

    learning_rates: dict[str, float]  # by tuning
    batch_seconds: float
    layer_drop: float
    augmentation: tuple[Augmentation, ...]


_WAV2VEC2 = _Auto({"lora": 1e-3, "full": 3e-5}, 8.0, 0.1, ())
# By transformers' model type. The wav2vec2 family has several.
_OTHER_FAMILIES = {
    "parakeet_ctc": _Auto({"lora": 1e-3, "full": 3e-5}, 8.0, 0.0, ("masks", "speed", "noise")),
    "whisper": _Auto({"lora": 5e-4, "full": 1e-5}, 60.0, 0.0, ()),
}


def _auto(backbone: Backbone) -> _Auto:
    return _OTHER_FAMILIES.get(backbone.config["model_type"], _WAV2VEC2)


def split_spec(config: Config) -> splits.SplitSpec:
    return splits.SplitSpec(
        seed=config.seed,
        split_by=config.split_by,
        simulated_sites=config.simulated_sites,
        server_share=config.server_share,
        simulated_min_speakers=config.min_speakers,
    )


def training_spec(
    config: Config, backbone: Backbone, tuning: str, proximal: float = 0.0
) -> TrainingSpec:
    auto = _auto(backbone)
    rate, seconds, layer_drop = config.learning_rate, config.batch_seconds, config.layer_drop
    named = config.augmentation_names
    return TrainingSpec(
        epochs=config.local_epochs,
        learning_rate=auto.learning_rates[tuning] if rate == "auto" else rate,
        batch_seconds=auto.batch_seconds if seconds == "auto" else seconds,
        dropout=config.dropout,
        layer_drop=auto.layer_drop if layer_drop == "auto" else layer_drop,
        trim_silence=config.trim_silence,
        precision=config.precision,
        proximal=proximal,
        augmentation=auto.augmentation if named is None else named,
        fills_gpu=config.fill_gpu and seconds == "auto",
    )


def language_of(config: Config, backbone: Backbone) -> str | None:
    """None scores in the backbone's own letters."""
    return backbone.default_language if config.language == "auto" else config.language_code


def own_decoder(config: Config) -> DecoderSpec:
    """With the user's files alone. It needs no backbone, so a bad file costs no download."""
    files = config.decoder_files
    if files and config.decoder == "greedy":
        raise InputError(
            f'{next(iter(files))} has no effect when decoder is "greedy", so set decoder to '
            '"beam" or leave it out.'
        )
    model, vocabulary = files.get("language-model"), files.get("vocabulary")
    return DecoderSpec(
        kind=config.decoder,
        language_model=language_models.store(model) if model else None,
        vocabulary=read_vocabulary(vocabulary) if vocabulary else (),
    )


def decoder_spec(config: Config, backbone: Backbone) -> DecoderSpec:
    """With its default weights. `backbone` is speaking the run's language."""
    if not isinstance(backbone, CtcBackbone):
        if files := config.decoder_files:
            raise InputError(
                f"{next(iter(files))} has no effect on Whisper, which decodes in its own way, so "
                "choose a CTC backbone or leave it out."
            )
        return DecoderSpec()
    spec = own_decoder(config)
    if spec.language_model:
        language_models.load(spec.language_model, backbone)  # a text may have no word to score
    english = language_models.suits_built_in(backbone)
    if spec.kind == "beam" and config.language_model == "auto" and english:
        return spec.model_copy(update={"language_model": BUILT_IN})
    return spec


def adaptation_spec(config: Config, backbone: Backbone, tuning: str) -> AdaptationSpec:
    """`backbone` and `tuning` are those of the model which is adapted."""
    return AdaptationSpec(
        training=training_spec(config, backbone, tuning),
        seed=config.seed,
        device=config.device,
        cache_gb=config.cache_gb,
    )
