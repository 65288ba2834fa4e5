"""What can be compared, and one choice of hyperparameters."""

from collections.abc import Collection
from typing import Literal, get_args

from pydantic import Field

from fcpfl_app.base.values import Count, Natural, NonNegative, Positive, Share, Value

FeatureSet = Literal[
    "egemaps", "rhythm", "combined", "wav2vec", "wav2vec-pca", "transcript", "recognition"
]
Model = Literal["xgboost", "mlp", "xgboost-histogram"]
Source = Literal["manifest", "recogniser"]  # of the words in the transcript set
Paradigm = Literal["centralised", "local", "federated", "personalised"]
FEATURE_SETS: tuple[FeatureSet, ...] = get_args(FeatureSet)
MODELS: tuple[Model, ...] = get_args(Model)
PARADIGMS: tuple[Paradigm, ...] = get_args(Paradigm)

# What is measured for each set. Two sets that share a measure share its cache.
MEASURES: dict[FeatureSet, tuple[str, ...]] = {
    "egemaps": ("egemaps",),
    "rhythm": ("rhythm",),
    "combined": ("egemaps", "rhythm"),
    "wav2vec": ("embedding",),
    "wav2vec-pca": ("embedding",),
    "transcript": ("transcript",),
    "recognition": ("recognition",),
}


def text_will_do(names: Collection[FeatureSet]) -> bool:
    """Whether a row needs no recording."""
    return set(names) == {"transcript"}


def is_embedding(name: FeatureSet) -> bool:
    return "embedding" in MEASURES[name]


def needs_backbone(name: FeatureSet, source: Source | None) -> bool:
    heard = name == "recognition" or (name, source) == ("transcript", "recogniser")
    return heard or is_embedding(name)


class Settings(Value):
    """The paper's Table 2. Each model and paradigm reads only its own."""

    model: Model
    class_weight_exponent: NonNegative = 1.0
    steps: Count  # XGBoost's n_estimators over all rounds, or the MLP's epochs in each
    learning_rate: Positive
    site_fraction: Share = 1.0
    rounds: Count = 1
    personal_steps: Natural = 0
    colsample_bytree: Share = 1.0
    max_depth: Count = 6
    reg_lambda: NonNegative = 1.0
    subsample: Share = 1.0
    batch_size: Count = 16
    layers: str = Field(default="64x32", pattern=r"^\d+x\d+$", max_length=9)
    dropout: Share = 0.2
    weight_decay: NonNegative = 1e-4

    @property
    def by_histograms(self) -> bool:
        """Such a model draws no random numbers, so every seed gives the same one."""
        return self.model == "xgboost-histogram"
