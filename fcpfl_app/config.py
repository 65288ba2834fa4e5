"""The run config, parsed once into a frozen, validated object."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args

import tomli_w
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from fcpfl_app.choices import check_choice, hint
from fcpfl_app.corpus import textfile
from fcpfl_app.errors import InputError
from fcpfl_app.features.names import ELEVEN
from fcpfl_app.method import Catalogue
from fcpfl_app.screening.names import FEATURE_SETS, MODELS, PARADIGMS, FeatureSet, Model, Paradigm

FORMAT = 1
Layer = Mapping[str, Any]
Name = TypeVar("Name", bound=str)

PRESETS: dict[str, Layer] = {
    "none": {},
    "paper": {
        "backbone": "facebook/data2vec-audio-large-960h",
        "tuning": "full",
        "frozen-layers": 0,
        "learning-rate": 1e-5,
        "warmup-epochs": 10,
        "rounds": 10,
        "local-epochs": 10,
        "clusters": 5,
        "server-share": 0.5,
        "trim-silence": False,
    },
}
SCREENING_PRESETS: dict[str, Layer] = {
    "none": {},
    "paper": {
        "feature-sets": ",".join(FEATURE_SETS),
        "trials": 100,
        "trials-at-once": 10,
        "tuning-repeats": 3,
        "test-seeds": 10,
    },
}
SCREENING_KEYS = {"models", "paradigms", "folds", *SCREENING_PRESETS["paper"]}
SHARED_KEYS = {"task", "manifest", "out", "resume", "preset", "seed", "simulated-sites"}
SHARED_KEYS |= {"backbone", "device", "cache-gb"}
SHARED_KEYS |= {"min-sites", "quorum", "round-timeout", "site-manifest"}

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
    split_by: Literal["speaker", "utterance"]
    simulated_sites: Count
    server_share: Share
    group_by: Text
    backbone: Annotated[str, Field(min_length=1, description="a model's name or folder")]
    tuning: Literal["lora", "full"]
    frozen_layers: Natural
    lora_rank: Count
    warmup_epochs: Natural
    rounds: Count
    local_epochs: Count
    site_fraction: Fraction
    learning_rate: Annotated[Auto | Positive, Field(description='"auto" or a number above 0')]
    batch_seconds: Positive
    dropout: Share
    layer_drop: Share
    trim_silence: Switch
    proximal_mu: Annotated[float, Field(ge=0, description="a number, 0 or more")]
    features: Text
    clusters: Annotated[Auto | Count, Field(description='"auto" or a whole number, 1 or more')]
    max_clusters: Annotated[int, Field(ge=2, description="a whole number, 2 or more")]
    fuzzifier: Annotated[
        Auto | Annotated[float, Field(gt=1)], Field(description='"auto" or a number above 1')
    ]
    membership_threshold: Annotated[
        Auto | Fraction, Field(description='"auto" or a number above 0 and at most 1')
    ]
    feature_sets: Text
    models: Text
    paradigms: Text
    trials: Natural
    trials_at_once: Count
    folds: Annotated[int, Field(ge=2, description="a whole number, 2 or more")]
    tuning_repeats: Count
    test_seeds: Count
    device: Literal["auto", "cpu", "cuda"]
    precision: Literal["auto", "bf16", "fp32"]
    cache_gb: Positive
    min_sites: Count
    quorum: Annotated[Auto | Count, Field(description='"auto" or a whole number, 1 or more')]
    round_timeout: Positive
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
        return {key: value for key, value in every.items() if _applies(key, self.task)}

    def to_toml(self) -> str:
        # Without out and resume, so that reusing the file cannot aim at the old run.
        kept = {key: value for key, value in self.values().items() if key not in ("out", "resume")}
        return tomli_w.dumps({"format": FORMAT, **kept})


_FIELDS = {field.alias: field for field in Config.model_fields.values()}


def listed(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(str.strip, text.split(",")))))


def _chosen(what: str, text: str, choices: tuple[Name, ...]) -> list[Name]:
    words = listed(text) or ("",)
    for word in words:
        check_choice(what, word, choices)
    return [choices[choices.index(word)] for word in words]


def _applies(key: str, task: str) -> bool:
    return key in SHARED_KEYS or (key in SCREENING_KEYS) == (task == "screening")


def pyproject_path() -> Path:
    """Inside the package in a wheel; beside it in a checkout or a Flower bundle."""
    inside = Path(__file__).with_name("pyproject.toml")
    return inside if inside.exists() else inside.parent.with_name("pyproject.toml")


@cache
def defaults() -> Layer:
    content = tomllib.loads(pyproject_path().read_text(encoding="utf-8"))
    return dict(content["tool"]["flwr"]["app"]["config"])


def resolve(layers: Sequence[Layer], catalogue: Catalogue) -> Config:
    """Later layers win. A preset applies where it is named, under that layer's own keys."""
    values = dict(defaults())
    task = next((layer["task"] for layer in reversed(layers) if "task" in layer), values["task"])
    presets = SCREENING_PRESETS if task == "screening" else PRESETS
    for layer in layers:
        _check_keys(layer)
        if "preset" in layer:
            check_choice("preset", str(layer["preset"]), presets)
            values.update(presets[layer["preset"]])
        values.update(layer)
    try:
        config = Config.model_validate(values)
    except ValidationError as error:
        key = str(error.errors()[0]["loc"][0])
        wanted = _FIELDS[key].description
        if wanted is None:
            check_choice(key, str(values[key]), get_args(_FIELDS[key].annotation))
        raise InputError(f"{key} is {values[key]!r}, but must be {wanted}.") from None
    for key, value in values.items():
        if value != defaults()[key] and not _applies(key, task):
            raise InputError(f"{key} has no effect when task is {task!r}. Leave it out.")
    _ = config.feature_set_names, config.model_names, config.paradigm_names  # each checks itself
    for name in (config.method, *config.method_names):
        check_choice("method", name, catalogue)
    if config.sweep:
        parse_sweep(config.sweep)
    if config.feature_names is not None:
        for name in config.feature_names or ("",):
            check_choice("feature", name, ELEVEN)
    return config


def _check_keys(layer: Layer, where: str = "") -> None:
    for key in layer:
        if key not in defaults():
            cure = hint(key, defaults()) or f" The keys are {', '.join(defaults())}."
            raise InputError(f"{where}{key!r} is not a config key.{cure}")


def read_layer(path: Path) -> dict[str, Any]:
    text, guessed = textfile.decode(textfile.read_bytes(path), path)
    if guessed:
        raise InputError(f"{path} is not in UTF-8. Save it as UTF-8.")
    try:
        layer = tomllib.loads("\n".join(textfile.split_lines(text)))
    except ValueError as error:
        raise InputError(
            f'{path} is not TOML ({error}). Write lines such as tuning = "full".'
        ) from error
    if (found := layer.pop("format", FORMAT)) != FORMAT:
        raise InputError(f"{path} has format {found!r}, not {FORMAT}. Upgrade fcpfl to read it.")
    _check_keys(layer, f"{path}: ")
    return layer


def parse_setting(setting: str) -> tuple[str, Any]:
    """KEY=VALUE from a command line, where text needs no quotation marks."""
    key, equals, text = (part.strip() for part in setting.partition("="))
    if not equals:
        raise InputError(f"{setting!r} has no value. Write KEY=VALUE, as in rounds=3.")
    _check_keys({key: text})
    if quoted := re.fullmatch(r"""(["'])(.*)\1""", text):
        return key, quoted[2]
    if _FIELDS[key].annotation is str:
        return key, text
    if text.lower() in ("true", "false"):
        return key, text.lower() == "true"
    for number in (int, float):
        try:
            return key, number(text)
        except ValueError:
            continue
    return key, text


def parse_sweep(sweep: str) -> tuple[str, list[Any]]:
    key, _, text = (part.strip() for part in sweep.partition("="))
    _check_keys({key: text})
    if key in ("manifest", "out", "resume", "sweep", "methods", "task", "site-manifest"):
        raise InputError(f"{key} says what to run, so it cannot be swept. Make a run for each.")
    words = (*ELEVEN, "auto") if (key, text) == ("features", "each") else listed(text)
    values = list(dict.fromkeys(parse_setting(f"{key}={word}")[1] for word in words))
    if len(values) < 2:
        raise InputError(f"A sweep needs two values or more, as in clusters=2,3,4, not {sweep!r}.")
    return key, values


def points(config: Config, catalogue: Catalogue) -> list[tuple[Any, Config]]:
    """Each swept value with its config. A run that sweeps nothing is one point."""
    if not config.sweep:
        return [(None, config)]
    key, values = parse_sweep(config.sweep)
    found = []
    for number, value in enumerate(values, 1):
        own = {key: value, "sweep": "", "out": str(Path(config.out) / "points" / str(number))}
        if key == "method":
            own["methods"] = ""
        found.append((value, resolve([config.values(), own], catalogue)))
    return found
