"""Named arrays on disk."""

from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import write_atomically
from fcpfl_app.base.values import Floats, Weights


def write_weights(path: Path, weights: Weights) -> None:
    write_atomically(path, save(weights))


def read_weights(path: Path) -> Weights:
    try:
        return load_file(path)
    except (OSError, SafetensorError) as error:
        raise InputError(f"{path} is missing or damaged. Restore it from a copy.") from error


def flat(weights: Weights) -> Floats:
    """As one vector, in the order of the names."""
    return np.concatenate([weights[name].ravel() for name in sorted(weights)])


def unflat(vector: Floats, like: Weights) -> Weights:
    names = sorted(like)
    pieces = np.split(vector, np.cumsum([like[name].size for name in names])[:-1])
    return {
        name: piece.reshape(like[name].shape).astype(like[name].dtype)
        for name, piece in zip(names, pieces, strict=True)
    }


def size_of(weights: Weights) -> int:
    """In bytes."""
    return sum(array.nbytes for array in weights.values())
