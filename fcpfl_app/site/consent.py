"""Who has withdrawn consent. The list holds hashes of their ids, and never leaves the site."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from filelock import BaseFileLock, FileLock

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import write_versioned
from fcpfl_app.base.stored import read_value
from fcpfl_app.base.values import Value
from fcpfl_app.corpus.manifest import Row
from fcpfl_app.corpus.speakers import plain_id

FILE, _FORMAT = "withdrawn.json", 1


class WithdrawalError(InputError):
    """The run has used the speech of someone who has since withdrawn."""


def digest(speaker: str) -> str:
    return hashlib.sha256(speaker.encode()).hexdigest()[:32]


def mark(speaker: str) -> str:
    """How the ledger names a speaker: by the id, and by what its other spellings share."""
    return f"{digest(speaker)}/{digest(plain_id(speaker))}"


class Withdrawn(Value):
    people: list[str] = []
    spellings: list[str] = []  # so that a spreadsheet that turns 007 into 7 brings nobody back
    runs: list[str] = []  # those that used their speech

    def without(self, rows: Iterable[Row]) -> list[Row]:
        rows = list(rows)
        if not self.people:
            return rows
        different = {row.speaker for row in rows if row.different_person}
        gone = {
            speaker
            for speaker in {row.speaker for row in rows}
            if digest(speaker) in self.people
            or (speaker not in different and digest(plain_id(speaker)) in self.spellings)
        }
        return [row for row in rows if row.speaker not in gone]

    def remaining(self, rows: list[Row]) -> list[Row]:
        if not (kept := self.without(rows)):
            raise InputError(f"Everyone in {rows[0].manifest} has withdrawn. Add other speakers.")
        return kept

    def check(self, run: str) -> None:
        if run in self.runs:
            raise WithdrawalError(
                f"The run {run} has used the speech of someone who has since withdrawn, so this "
                "hospital takes no more part in it. Ask the coordinator to start a new run."
            )

    def save(self, records: Path) -> None:
        write_versioned(records / FILE, _FORMAT, self.model_dump())


def read_withdrawn(records: Path) -> Withdrawn:
    if not (path := records / FILE).exists():
        return Withdrawn()
    return read_value(path, Withdrawn, _FORMAT)


def speech_in_use(records: Path) -> BaseFileLock:
    """Held while a request is handled, so that it cannot write back what a withdrawal deletes."""
    records.mkdir(parents=True, exist_ok=True, mode=0o700)
    return FileLock(records / "speech.lock")
