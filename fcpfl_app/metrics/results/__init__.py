"""A run's results.json, as typed and frozen values. Attributes are named as its keys are."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import read_versioned
from fcpfl_app.metrics.results.common import RESULTS, RESULTS_FORMAT, Comparison
from fcpfl_app.metrics.results.recognition import MethodResults, RecognitionResults, Score
from fcpfl_app.metrics.results.screening import Arm, ClassifierScore, ScreeningResults

__all__ = [
    "RESULTS",
    "RESULTS_FORMAT",
    "Arm",
    "ClassifierScore",
    "Comparison",
    "MethodResults",
    "RecognitionResults",
    "Score",
    "ScreeningResults",
    "load_results",
    "parse_results",
]

_EITHER: TypeAdapter[RecognitionResults | ScreeningResults] = TypeAdapter(
    Annotated[RecognitionResults | ScreeningResults, Field(discriminator="task")]
)


def parse_results(content: Mapping[str, Any]) -> RecognitionResults | ScreeningResults:
    """The typed form of what the coordinator assembled. Raises pydantic's `ValidationError`."""
    return _EITHER.validate_python(content)


def load_results(folder: str | Path) -> RecognitionResults | ScreeningResults:
    """Read the results of a finished run.

    Args:
        folder: The run folder, or a site's copy of it.

    Returns:
        The content of its results.json. `task` says which of the two types it is.

    Raises:
        InputError: The folder has no results.json, or the file is damaged, incomplete or from a
            newer release.
    """
    path = Path(folder) / RESULTS
    if not path.is_file():
        raise InputError(f"{folder} has no {RESULTS}. Give the folder of a run that has finished.")
    try:
        return parse_results(read_versioned(path, RESULTS_FORMAT))
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"][1:]))  # the first step is the task
        fault = f"{place}: {first['msg']}" if place else first["msg"].removeprefix("Value error, ")
        raise InputError(
            f"{path} is incomplete or damaged ({fault}). Resume the run to write it again, or "
            "restore it from a copy."
        ) from error
