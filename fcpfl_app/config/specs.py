"""The parts of a config that the layers below it take."""

from typing import NamedTuple

from fcpfl_app.config.keys import Config
from fcpfl_app.corpus import splits
from fcpfl_app.speech.backbone import Backbone
from fcpfl_app.speech.spec import AdaptationSpec, TrainingSpec


class _Auto(NamedTuple):
    """What "auto" stands for in a family."""

    learning_rates: dict[str, float]  # by tuning
    batch_seconds: float
    layer_drop: float
    augmentation: tuple[str, ...]


_WAV2VEC2 = _Auto({"lora": 1e-3, "full": 3e-5}, 8.0, 0.1, ())
# By transformers' model type. The wav2vec2 family has several.
_OTHER_FAMILIES = {
    "parakeet_ctc": _Auto({"lora": 5e-4, "full": 3e-5}, 16.0, 0.0, ()),
    "whisper": _Auto({"lora": 5e-4, "full": 3e-5}, 16.0, 0.0, ()),
}


def split_spec(config: Config) -> splits.SplitSpec:
    return splits.SplitSpec(
        seed=config.seed,
        split_by=config.split_by,
        simulated_sites=config.simulated_sites,
        server_share=config.server_share,
    )


def training_spec(
    config: Config, backbone: Backbone, tuning: str, proximal: float = 0.0
) -> TrainingSpec:
    auto = _OTHER_FAMILIES.get(backbone.config["model_type"], _WAV2VEC2)
    rate, seconds, layer_drop = config.learning_rate, config.batch_seconds, config.layer_drop
    return TrainingSpec(
        epochs=config.local_epochs,
        learning_rate=auto.learning_rates[tuning] if rate == "auto" else rate,
        batch_seconds=auto.batch_seconds if seconds == "auto" else seconds,
        dropout=config.dropout,
        layer_drop=auto.layer_drop if layer_drop == "auto" else layer_drop,
        trim_silence=config.trim_silence,
        precision=config.precision,
        proximal=proximal,
    )


def adaptation_spec(config: Config, backbone: Backbone, tuning: str) -> AdaptationSpec:
    """`backbone` and `tuning` are those of the model which is adapted."""
    return AdaptationSpec(
        training=training_spec(config, backbone, tuning),
        seed=config.seed,
        device=config.device,
        cache_gb=config.cache_gb,
    )
