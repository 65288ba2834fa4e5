"""From the defaults, files and settings to one config."""

import re
import tomllib
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError

from fcpfl_app.base.choices import check_choice, hint
from fcpfl_app.base.errors import InputError
from fcpfl_app.base.values import LARGEST
from fcpfl_app.config import noise
from fcpfl_app.config.keys import (
    FILE_KEYS,
    FORMAT,
    Config,
    applies,
    listed,
)
from fcpfl_app.config.presets import (
    FORMAT_1,
    FORMAT_2,
    PAPER_AUTO,
    PRESETS,
    SCREENING_PRESETS,
    WITH_NOISE,
    Layer,
)
from fcpfl_app.corpus import languages, textfile
from fcpfl_app.features.names import ELEVEN, TIMBRE
from fcpfl_app.recognition.method import Catalogue
from fcpfl_app.speech.stock import WAV2VEC2

_FIELDS = {field.alias: field for field in Config.model_fields.values()}


_SENT_COUNTS = {"local-epochs", "warmup-epochs", "lora-rank", "simulated-sites", "folds"}
_SENT_COUNTS |= {"min-speakers"}


def pyproject_path() -> Path:
    """Inside the package in a wheel; beside it in a checkout or a Flower bundle."""
    inside = Path(__file__).parent.with_name("pyproject.toml")
    return inside if inside.exists() else inside.parent.with_name("pyproject.toml")


@cache
def defaults() -> Layer:
    content = tomllib.loads(pyproject_path().read_text(encoding="utf-8"))
    return dict(content["tool"]["flwr"]["app"]["config"])


def resolve(layers: Sequence[Layer], catalogue: Catalogue) -> Config:
    """Later layers win. A preset applies where it is named, under that layer's own keys."""
    old = any(layer.get("format") == 1 for layer in layers)
    values = {**defaults(), **(FORMAT_1 if old else {})}
    layers = [{k: v for k, v in layer.items() if k != "format"} for layer in layers]
    task = next((layer["task"] for layer in reversed(layers) if "task" in layer), values["task"])
    if next((layer["dp-epsilon"] for layer in reversed(layers) if "dp-epsilon" in layer), 0):
        values |= WITH_NOISE["screening" if task == "screening" else "asr"]
    presets = SCREENING_PRESETS if task == "screening" else PRESETS
    for layer in layers:
        _check_keys(layer)
        if "preset" in layer:
            check_choice("preset", str(layer["preset"]), presets)
            values.update(presets[layer["preset"]])
        values.update(layer)
    if task == "asr" and values["preset"] == "paper":
        values |= {key: value for key, value in PAPER_AUTO.items() if values[key] == "auto"}
    if task == "screening" and values["backbone"] == "auto":
        values["backbone"] = WAV2VEC2  # its embeddings are features, and no words are scored
    for key, earlier in FORMAT_1.items():  # the other task's old defaults mean nothing here
        if values[key] == earlier and not applies(key, task):
            values[key] = defaults()[key]
    try:
        config = Config.model_validate(values)
    except ValidationError as error:
        key = str(error.errors()[0]["loc"][0])
        wanted = _FIELDS[key].description
        if wanted is None:
            check_choice(key, str(values[key]), get_args(_FIELDS[key].annotation))
        raise InputError(f"{key} is {values[key]!r}, but must be {wanted}.") from None
    for key, value in values.items():
        # No request may hold a larger count, and nothing sensible is lost.
        if key in _SENT_COUNTS and isinstance(value, int) and value > LARGEST:
            raise InputError(f"{key} is {value}, but must be {LARGEST} at most.")
        if value != defaults()[key] and not applies(key, task):
            raise InputError(f"{key} has no effect when task is {task!r}. Leave it out.")
    _ = config.feature_set_names, config.model_names, config.paradigm_names  # each checks itself
    _ = config.augmentation_names
    if config.language not in ("auto", "none"):
        config = config.model_copy(update={"language": languages.standard(config.language)})
    for name in (config.method, *config.method_names):
        check_choice("method", name, catalogue)
    if config.sweep:
        parse_sweep(config.sweep)
    _check_folds(config)
    noise.check(config, catalogue)
    for names in (config.feature_names, config.plus_feature_names):
        if names is not None:
            for name in names or ("",):
                check_choice("feature", name, (*ELEVEN, TIMBRE))
    return config


def _check_folds(config: Config) -> None:
    name = "leave-one-speaker-out"
    swept = parse_sweep(config.sweep)[1] if config.swept_key == "split-by" else []
    if name not in (config.split_by, *swept):
        return
    if config.sweep:
        raise InputError(f"A sweep cannot use {name}. Make a run for each value.")
    if config.min_speakers > 1:
        raise InputError(
            f"{name} scores one speaker at a time, which min-speakers = {config.min_speakers} "
            'forbids. Leave min-speakers out, or set split-by = "speaker".'
        )


def _check_keys(layer: Layer, where: str = "") -> None:
    for key in layer:
        if key not in defaults():
            cure = hint(key, defaults()) or f" The keys are {', '.join(defaults())}."
            raise InputError(f"{where}{key!r} is not a config key.{cure}")


def read_layer(path: Path) -> dict[str, Any]:
    """A file of format 1 keeps its `format`, for which `resolve` takes that format's defaults."""
    text, guessed = textfile.decode(textfile.read_bytes(path), path)
    if guessed:
        raise InputError(f"{path} is not in UTF-8. Save it as UTF-8.")
    try:
        layer = tomllib.loads("\n".join(textfile.split_lines(text)))
    except ValueError as error:
        raise InputError(
            f'{path} is not TOML ({error}). Write lines such as tuning = "full".'
        ) from error
    if layer.get("format") == FORMAT:
        layer = {**FORMAT_2, **layer}
    if (found := layer.pop("format", FORMAT)) not in (1, FORMAT):
        raise InputError(f"{path} has format {found!r}, not {FORMAT}. Upgrade fcpfl to read it.")
    _check_keys(layer, f"{path}: ")
    return layer if found == FORMAT else layer | {"format": found}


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
    if key in (
        "manifest",
        "out",
        "resume",
        "sweep",
        "secure-aggregation",
        "methods",
        "task",
        "site-manifest",
    ):
        raise InputError(f"{key} says what to run, so it cannot be swept. Make a run for each.")
    if key in ("personalise", "site-phrases"):
        raise InputError(f"{key} cannot be swept. Set it, and resume the run to try another value.")
    if key == "language":
        raise InputError("language decides which words are scored, so it cannot be swept.")
    words = (*ELEVEN, "auto") if (key, text) == ("features", "each") else listed(text)
    values = list(dict.fromkeys(parse_setting(f"{key}={word}")[1] for word in words))
    if len(values) < 2:
        raise InputError(f"A sweep needs two values or more, as in clusters=2,3,4, not {sweep!r}.")
    if key == "backbone" and "auto" in values:
        raise InputError('A sweep over backbones needs their names, so replace "auto" with one.')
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
            if value in catalogue and not catalogue[value].takes_own_parts:
                own |= {"personalise": "none", "site-phrases": False}
        if (key, value) == ("decoder", "greedy"):  # the files are for the other value
            own |= {name: defaults()[name] for name in (*FILE_KEYS, "site-phrases")}
        found.append((value, resolve([config.values(), own], catalogue)))
    return found
