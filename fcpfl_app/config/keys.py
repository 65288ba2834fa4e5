"""The run config as a frozen, validated object."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

import tomli_w
from pydantic import BaseModel, ConfigDict, Field

from fcpfl_app.base.choices import check_choice
from fcpfl_app.config.presets import SCREENING_PRESETS
from fcpfl_app.recognition.method import Catalogue
from fcpfl_app.screening.names import FEATURE_SETS, MODELS, PARADIGMS, FeatureSet, Model, Paradigm

if TYPE_CHECKING:  # it loads NumPy, which the command's help does without
    from fcpfl_app.speech.spec import Augmentation

FORMAT = 2
AUGMENTATIONS: "tuple[Augmentation, ...]" = ("masks", "speed", "noise")
# The keys that may name a file, with their values that do not.
FILE_KEYS = {"language-model": ("auto", "none"), "vocabulary": ("", "none")}
Name = TypeVar("Name", bound=str)
SCREENING_KEYS = {"target", "paradigms", "folds", *SCREENING_PRESETS["paper"]}
SCREENING_KEYS |= {"transcripts", "sentence-model", "leave-one-site-out"}
SHARED_KEYS = {"task", "manifest", "out", "resume", "preset", "seed", "simulated-sites"}
SHARED_KEYS |= {"backbone", "device", "cache-gb", "min-speakers", "group-by"}
SHARED_KEYS |= {"min-sites", "quorum", "round-timeout", "rejoin-timeout", "site-manifest"}
SHARED_KEYS |= {"secure-aggregation", "dp-epsilon", "dp-delta", "dp-clip", "dp-sample-rate"}
SHARED_KEYS |= {"tracking", "tracking-server"}
Auto = Literal["auto"]
Count = Annotated[int, Field(ge=1, description="a whole number, 1 or more")]
Natural = Annotated[int, Field(ge=0, description="a whole number, 0 or more")]
Positive = Annotated[float, Field(gt=0, description="a number above 0")]
Share = Annotated[float, Field(ge=0, lt=1, description="a number from 0 to below 1")]
Fraction = Annotated[float, Field(gt=0, le=1, description="a number above 0 and at most 1")]
Switch = Annotated[bool, Field(description="true or false")]
Text = Annotated[str, Field(description="text")]


class Config(BaseModel):
    """The defaults are in pyproject.toml, where Flower needs them."""

    model_config = ConfigDict(
        frozen=True,
        strict=True,
        allow_inf_nan=False,
        alias_generator=lambda name: name.replace("_", "-"),
    )

    task: Literal["asr", "screening"]
    manifest: Text
    out: Text
    resume: Switch
    preset: Literal["none", "paper"]
    method: Text
    methods: Text
    sweep: Text
    repeats: Count
    seed: Annotated[int, Field(ge=0, lt=2**32, description="a whole number from 0 to 4294967295")]
    split_by: Literal[
        "speaker", "utterance", "prompt", "prompt-and-speaker", "leave-one-speaker-out"
    ]
    simulated_sites: Count
    server_share: Share
    min_speakers: Count
    group_by: Text
    backbone: Annotated[str, Field(min_length=1, description="a model's name or folder")]
    language: Annotated[
        str,
        Field(
            pattern=r"^(auto|none|[A-Za-z]{2,3}([-_][A-Za-z0-9]{2,8})*)$",
            description='"auto", "none" or a language code such as "en", "de" or "pt-BR"',
        ),
    ]
    tuning: Literal["lora", "full"]
    frozen_layers: Natural
    lora_rank: Count
    decoder: Literal["beam", "greedy"]
    language_model: Annotated[str, Field(min_length=1, description='"auto", "none" or a file')]
    vocabulary: Text
    vad: Switch
    warmup_epochs: Natural
    rounds: Annotated[Auto | Count, Field(description='"auto" or a whole number, 1 or more')]
    max_rounds: Count
    local_epochs: Count
    server_momentum: Share
    site_fraction: Fraction
    half_updates: Switch
    learning_rate: Annotated[Auto | Positive, Field(description='"auto" or a number above 0')]
    batch_seconds: Annotated[Auto | Positive, Field(description='"auto" or a number above 0')]
    dropout: Share
    layer_drop: Annotated[Auto | Share, Field(description='"auto" or a number from 0 to below 1')]
    augmentation: Text
    trim_silence: Switch
    proximal_mu: Annotated[float, Field(ge=0, description="a number, 0 or more")]
    personalise: Literal["none", "site", "patient"]
    site_phrases: Switch
    features: Text
    plus_features: Text
    clusters: Annotated[Auto | Count, Field(description='"auto" or a whole number, 1 or more')]
    max_clusters: Annotated[int, Field(ge=2, description="a whole number, 2 or more")]
    cluster_search: Literal["short", "long"]
    fuzzifier: Annotated[
        Auto | Annotated[float, Field(gt=1)], Field(description='"auto" or a number above 1')
    ]
    membership_threshold: Annotated[
        Auto | Fraction, Field(description='"auto" or a number above 0 and at most 1')
    ]
    target: Text
    feature_sets: Text
    transcripts: Literal["auto", "manifest", "recogniser"]
    sentence_model: Annotated[str, Field(min_length=1, description='"none", a name or a folder')]
    models: Text
    paradigms: Text
    trials: Natural
    trials_at_once: Count
    folds: Annotated[int, Field(ge=2, description="a whole number, 2 or more")]
    tuning_repeats: Count
    test_seeds: Count
    leave_one_site_out: Annotated[Auto | bool, Field(description='"auto", true or false')]
    device: Literal["auto", "cpu", "cuda"]
    precision: Literal["auto", "bf16", "fp32", "int8"]
    fill_gpu: Switch
    cache_gb: Positive
    tracking: Literal["none", "tensorboard", "mlflow"]
    tracking_server: Annotated[
        str,
        Field(
            pattern=r"^(https?://[^@?#\s]+)?$",  # the config is stored, and reaches every site
            description="an http or https address without a password or a query",
        ),
    ]
    secure_aggregation: Annotated[Auto | bool, Field(description='"auto", true or false')]
    dp_epsilon: Annotated[float, Field(ge=0, description="a number, 0 or more")]
    dp_delta: Annotated[float, Field(gt=0, le=0.01, description="above 0 and at most 0.01")]
    dp_clip: Annotated[Auto | Positive, Field(description='"auto" or a number above 0')]
    dp_sample_rate: Annotated[
        Auto | Fraction, Field(description='"auto", or above 0 and at most 1')
    ]
    min_sites: Count
    quorum: Annotated[Auto | Count, Field(description='"auto" or a whole number, 1 or more')]
    round_timeout: Positive
    rejoin_timeout: Positive
    site_manifest: Text

    @property
    def feature_set_names(self) -> list[FeatureSet]:
        return _chosen("feature set", self.feature_sets, FEATURE_SETS)

    @property
    def model_names(self) -> list[Model]:
        return _chosen("model", self.models, MODELS)

    @property
    def paradigm_names(self) -> list[Paradigm]:
        return _chosen("paradigm", self.paradigms, PARADIGMS)

    @property
    def method_names(self) -> tuple[str, ...]:
        return listed(self.methods) or (self.method,)

    def main_method(self, catalogue: Catalogue) -> str:
        """The one that is exported: `method` if it is run, or else the first federated one."""
        names = self.method_names
        fallback = next((name for name in names if catalogue[name].joins), names[-1])
        return self.method if self.method in names else fallback

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        return None if self.features == "auto" else listed(self.features.replace("+", ","))

    @property
    def plus_feature_names(self) -> tuple[str, ...]:
        return listed(self.plus_features.replace("+", ","))

    @property
    def augmentation_names(self) -> "tuple[Augmentation, ...] | None":
        """None for "auto". The order is fixed, so that one set always trains the same way."""
        if self.augmentation == "auto":
            return None
        text = self.augmentation.replace("+", ",")  # a set within a sweep
        chosen = [] if text == "none" else _chosen("augmentation", text, AUGMENTATIONS)
        return tuple(name for name in AUGMENTATIONS if name in chosen)

    @property
    def language_code(self) -> str | None:
        return None if self.language == "none" else self.language

    @property
    def is_english(self) -> bool:
        """Whether a backbone is to be chosen for English. `language` is in its standard form."""
        return self.language.partition("-")[0] in ("auto", "none", "en")

    @property
    def decoder_files(self) -> dict[str, Path]:
        """The user's own, by key."""
        own = {"language-model": self.language_model, "vocabulary": self.vocabulary}
        return {key: Path(text) for key, text in own.items() if names_file(key, text)}

    @property
    def swept_key(self) -> str:
        return self.sweep.partition("=")[0].strip()

    @property
    def most_rounds(self) -> int:
        return self.max_rounds if self.rounds == "auto" else self.rounds

    @property
    def sites_to_start(self) -> int:
        return max(self.min_sites, 1 if self.quorum == "auto" else self.quorum)

    @property
    def warnings(self) -> list[str]:
        if self.membership_threshold != "auto" and self.membership_threshold > 0.5:
            return [
                "Memberships sum to 1, so with membership-threshold above 0.5 no utterance can be "
                'in two clusters. The paper\'s 0.75 is a ratio, which "auto" reproduces.'
            ]
        return []

    def values(self) -> dict[str, Any]:
        """The keys that the task reads."""
        every = self.model_dump(by_alias=True)
        return {key: value for key, value in every.items() if applies(key, self.task)}

    def to_toml(self) -> str:
        # Without out and resume, so that reusing the file cannot aim at the old run.
        kept = {key: value for key, value in self.values().items() if key not in ("out", "resume")}
        return tomli_w.dumps({"format": FORMAT, **kept})


def names_file(key: str, text: str) -> bool:
    return key in FILE_KEYS and text not in FILE_KEYS[key]


def listed(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(str.strip, text.split(",")))))


def _chosen(what: str, text: str, choices: tuple[Name, ...]) -> list[Name]:
    words = listed(text) or ("",)
    for word in words:
        check_choice(what, word, choices)
    return [choices[choices.index(word)] for word in words]


def applies(key: str, task: str) -> bool:
    return key in SHARED_KEYS or (key in SCREENING_KEYS) == (task == "screening")
