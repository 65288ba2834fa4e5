"""Reading a value from a versioned file."""

from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import read_versioned
from fcpfl_app.base.values import Value

V = TypeVar("V", bound=Value)


def read_value(path: Path, kind: type[V], version: int) -> V:
    try:
        return kind.model_validate(read_versioned(path, version))
    except ValidationError as error:
        raise InputError(f"{path} is damaged. Restore it from a copy.") from error
