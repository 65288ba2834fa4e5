"""The parts of a model that stay at their site, kept by trial and round.

A request names the round to start from, so one that is repeated gives the same result.
"""

import shutil
from collections.abc import Collection, Mapping
from pathlib import Path

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import atomic_folder, file_name, read_versioned, write_versioned
from fcpfl_app.base.parts import Part
from fcpfl_app.base.values import Weights
from fcpfl_app.base.weights import read_weights, write_weights

_INDEX, FORMAT = "parts.json", 1


class OwnPartsError(InputError):
    """The site no longer has what it trained in an earlier round."""


class OwnParts:
    def __init__(self, site_folder: Path, trial: str) -> None:
        """`site_folder` is the site's own copy of the run."""
        self._folder = site_folder / "parts" / file_name(trial)

    def save(
        self, number: int, parts: Mapping[Part, Weights], keep: Collection[int | None]
    ) -> None:
        """Every other round goes, but for those in `keep`."""
        with atomic_folder(self._folder / f"round-{number}") as new:
            for part, weights in parts.items():
                write_weights(new / f"{part}.safetensors", weights)
            write_versioned(new / _INDEX, FORMAT, {"parts": list(map(str, parts))})
        for folder in self._folder.iterdir():
            if folder.name not in {f"round-{kept}" for kept in (number, *keep)}:
                shutil.rmtree(folder)

    def load(self, number: int) -> dict[Part, Weights]:
        folder = self._folder / f"round-{number}"
        try:
            names = read_versioned(folder / _INDEX, FORMAT)["parts"]
            return {Part.parse(n): read_weights(folder / f"{n}.safetensors") for n in names}
        except InputError as error:
            raise OwnPartsError(
                f"The site's own model of round {number} is lost: {error}"
            ) from error
