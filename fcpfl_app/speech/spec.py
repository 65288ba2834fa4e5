"""What to build and how to train it. Free of torch, so that these travel and validate anywhere."""

from typing import Literal

from fcpfl_app.base.values import Value


class ModelSpec(Value):
    backbone: str
    tuning: Literal["lora", "full"]
    frozen_layers: int
    lora_rank: int


class TrainingSpec(Value):
    epochs: int
    learning_rate: float
    batch_seconds: float
    dropout: float
    layer_drop: float
    trim_silence: bool
    precision: Literal["auto", "bf16", "fp32"]
    proximal: float = 0.0


class AdaptationSpec(Value):
    training: TrainingSpec
    seed: int
    device: str
    cache_gb: float
