"""Where a site keeps the parts that it adds to a trial's model: its own, and its patients'.

Each part is stored whole as soon as it is fitted, so a repeated request trains nothing twice.
"""

import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pydantic import ValidationError

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import (
    atomic_folder,
    file_name,
    read_versioned,
    write_atomically,
    write_versioned,
)
from fcpfl_app.base.model_folder import NOTICE, weights_path
from fcpfl_app.base.parts import Level, Part
from fcpfl_app.base.values import Natural, Value, Weights
from fcpfl_app.base.weights import read_weights, write_weights
from fcpfl_app.recognition.forgetting import without_unsaid
from fcpfl_app.recognition.own_parts import OwnPartsError
from fcpfl_app.speech.decoder_spec import DecoderSpec

SITE, FOLDER = Part("site"), "personalised"
_START, _PART, _INDEX, _FORMAT = "start.json", "part.json", "index.json", 1
_NOTICE = """\
This folder is patient data.

It was trained on this site's recordings and their texts, and fcpfl has sent it to nobody. It holds
no recordings, but a model that was trained on a person's speech can give away what they said and
how they speak. Its JSON files may list patients' ids, and their words and phrases, as plain text.

Store, share and delete it under the same rules as the recordings.
"""


def write_notice(folder: Path) -> None:
    write_atomically(folder / NOTICE, _NOTICE)


class Index(Value):
    """Which of the stored parts make up the personalised model."""

    level: Level
    decoder: DecoderSpec  # with the site's phrases, if they are used
    patients: dict[str, Natural | None] = {}  # each one's part. None uses the site's.


class PersonalStore:
    def __init__(self, site_folder: Path, trial: str) -> None:
        """`site_folder` is the site's own copy of the run."""
        self._folder = site_folder / FOLDER / file_name(trial)
        # For the networks of a model that comes in several messages.
        self.incoming = self._folder.with_name(f".{self._folder.name}.incoming")

    def begin(self, start: str) -> None:
        """`start` names all that determines the parts. Those from any other start go."""
        with self._reading():
            path = self._folder / _START
            if path.exists() and read_versioned(path, _FORMAT)["start"] == start:
                return
        with atomic_folder(self._folder) as new:
            write_notice(new)
            write_versioned(new / _START, _FORMAT, {"start": start})

    def has(self, part: Part) -> bool:
        return (self._folder / str(part)).exists()

    def save(self, part: Part, networks: Sequence[Weights], helped: bool) -> None:
        with atomic_folder(self._folder / str(part)) as new:
            for number, weights in enumerate(networks):
                write_weights(weights_path(new, number), weights)
            write_versioned(new / _PART, _FORMAT, {"networks": len(networks), "helped": helped})

    def helped(self, part: Part) -> bool:
        with self._reading():
            return bool(read_versioned(self._folder / str(part) / _PART, _FORMAT)["helped"])

    def networks(self, part: Part) -> list[Weights]:
        folder = self._folder / str(part)
        with self._reading():
            count = read_versioned(folder / _PART, _FORMAT)["networks"]
            return [read_weights(weights_path(folder, number)) for number in range(count)]

    def finish(self, index: Index) -> None:
        write_versioned(self._folder / _INDEX, _FORMAT, index.model_dump(mode="json"))

    def index(self) -> Index:
        with self._reading():
            return Index.model_validate(read_versioned(self._folder / _INDEX, _FORMAT))

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (InputError, ValidationError, KeyError) as error:
            # The cause may be a newer release's format, for which deleting is the wrong cure.
            cause = error if isinstance(error, InputError) else "Restore them from a copy."
            raise OwnPartsError(
                f"The site's own parts in {self._folder} cannot be used. {cause} To train them "
                "anew instead, delete that folder and the method's personalised.json in the run's "
                "checkpoints, and resume."
            ) from error


def forget(site_folder: Path, theirs: Callable[[str], bool], texts: Sequence[str]) -> int:
    """Delete a patient's parts, and phrases that are not in `texts`. It counts the parts."""
    deleted = 0
    for folder in sorted((site_folder / FOLDER).glob("*/")):
        if not (folder / _INDEX).exists():  # unfinished, so nothing says whose each part is
            shutil.rmtree(folder)
            continue
        index = Index.model_validate(read_versioned(folder / _INDEX, _FORMAT))
        patients = {name: number for name, number in index.patients.items() if not theirs(name)}
        kept = {str(Part("patient", number)) for number in patients.values() if number is not None}
        for path in folder.glob("patient-*"):
            if path.name not in kept:  # with any that the index does not use, and so does not name
                shutil.rmtree(path)
        deleted += sum(number is not None for number in index.patients.values()) - len(kept)
        decoder = without_unsaid(index.decoder, texts, site_folder)
        rest = Index(level=index.level, decoder=decoder, patients=patients)
        write_versioned(folder / _INDEX, _FORMAT, rest.model_dump(mode="json"))
    return deleted
