"""Named arrays on disk."""

from pathlib import Path

from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import write_atomically
from fcpfl_app.base.values import Weights


def write_weights(path: Path, weights: Weights) -> None:
    write_atomically(path, save(weights))


def read_weights(path: Path) -> Weights:
    try:
        return load_file(path)
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path} is missing or damaged. Restore it from a copy.") from error
