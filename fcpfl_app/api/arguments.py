"""From the values that a Python caller writes to paths and config layers."""

import os
from collections.abc import Iterable, Mapping, Sequence, Set
from pathlib import Path
from typing import Any

import numpy as np

from fcpfl_app.base.choices import hint
from fcpfl_app.base.errors import InputError
from fcpfl_app.config.layers import defaults, read_layer
from fcpfl_app.config.presets import Layer

PathLike = str | os.PathLike[str]
ConfigSource = PathLike | Mapping[str, object]
ConfigSources = ConfigSource | Sequence[ConfigSource] | None


def as_path(value: object, argument: str) -> Path:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        given = "empty" if isinstance(value, str) else f"of type {type(value).__name__}"
        raise InputError(f"{argument} is {given}, but must be a path, as text or a pathlib.Path.")
    return Path(os.fsdecode(value)).expanduser()


def sources(config: ConfigSources) -> list[ConfigSource]:
    if isinstance(config, Sequence) and not isinstance(config, str):
        return list(config)
    return [] if config is None else [config]


def as_layer(source: ConfigSource) -> Layer:
    """A file's keys, or a mapping's. A key whose value is None counts as not given."""
    if not isinstance(source, Mapping):
        return read_layer(as_path(source, "config"))
    return {as_key(name): as_value(value) for name, value in source.items() if value is not None}


def as_layers(config: ConfigSources, keys: Mapping[str, object]) -> list[Layer]:
    return [as_layer(source) for source in (*sources(config), keys)]


def as_key(name: object) -> str:
    if (key := str(name).replace("_", "-")) in defaults():
        return key
    known = [key.replace("-", "_") for key in defaults()]
    cure = hint(str(name), known) or f" The keys are {', '.join(known)}."
    raise InputError(f"{name!r} is not a config key.{cure}")


def as_value(value: object, separator: str = ",") -> Any:
    """Flower's run config holds only booleans, numbers and text, so a list becomes text."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
        return value
    words = [str(as_value(item, "+")) for item in value]  # a set of features within a sweep
    return separator.join(sorted(words) if isinstance(value, Set) else words)
