"""The parts of a config that the layers below it take."""

from fcpfl_app.config.keys import Config
from fcpfl_app.corpus import splits
from fcpfl_app.speech.spec import AdaptationSpec, TrainingSpec

_LEARNING_RATES = {"lora": 1e-3, "full": 3e-5}


def split_spec(config: Config) -> splits.SplitSpec:
    return splits.SplitSpec(
        seed=config.seed,
        split_by=config.split_by,
        simulated_sites=config.simulated_sites,
        server_share=config.server_share,
    )


def training_spec(config: Config, tuning: str, proximal: float = 0.0) -> TrainingSpec:
    rate = config.learning_rate
    return TrainingSpec(
        epochs=config.local_epochs,
        learning_rate=_LEARNING_RATES[tuning] if rate == "auto" else rate,
        batch_seconds=config.batch_seconds,
        dropout=config.dropout,
        layer_drop=config.layer_drop,
        trim_silence=config.trim_silence,
        precision=config.precision,
        proximal=proximal,
    )


def adaptation_spec(config: Config, tuning: str) -> AdaptationSpec:
    """`tuning` is that of the model which is adapted."""
    return AdaptationSpec(
        training=training_spec(config, tuning),
        seed=config.seed,
        device=config.device,
        cache_gb=config.cache_gb,
    )
