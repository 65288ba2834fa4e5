"""What to build and how to train it. Free of torch, so that these travel and validate anywhere."""

from typing import Annotated, Literal

from pydantic import Field

from fcpfl_app.base.values import Count, Natural, NonNegative, Positive, Seed, Share, Text, Value

Device = Literal["auto", "cpu", "cuda"]
Augmentation = Literal["masks", "speed", "noise"]


class ModelSpec(Value):
    backbone: Text
    tuning: Literal["lora", "full"]
    frozen_layers: Natural
    lora_rank: Count
    language: Text | None = None  # None scores in the backbone's own letters


class TrainingSpec(Value):
    epochs: Count
    learning_rate: Positive
    batch_seconds: Positive
    dropout: Share
    layer_drop: Share
    trim_silence: bool
    precision: Literal["auto", "bf16", "fp32", "int8"]
    proximal: NonNegative = 0.0
    augmentation: Annotated[tuple[Augmentation, ...], Field(max_length=3)] = ()
    fills_gpu: bool = False  # whether a GPU may raise `batch_seconds`


class AdaptationSpec(Value):
    training: TrainingSpec
    seed: Seed
    device: Device
    cache_gb: Positive
