"""Resumable state. Each round is one folder, which appears whole or not at all."""

import shutil
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import atomic_folder, read_versioned, write_versioned
from fcpfl_app.base.model_folder import weights_path
from fcpfl_app.base.values import Value, Weights
from fcpfl_app.base.weights import read_weights, write_weights
from fcpfl_app.clustering.router import Clustering
from fcpfl_app.coordinator.cohort import Meter
from fcpfl_app.corpus.groups import Grouping
from fcpfl_app.protocol.recognition import ErrorSums, EvaluateReply, RouteReply
from fcpfl_app.recognition.export import Files

FORMAT = 3
PLAIN_SCORING = ""  # greedy, on the dev rows that the splits give: all that format 2 knew


class Round(Value):
    round: int
    loss: float | None
    dev_wer: float | None
    dev_cer: float | None = None
    dev: dict[str, ErrorSums] = {}  # of each site that answered
    own_rounds: dict[str, int] = {}  # of the sites' own parts that were scored

    @classmethod
    def of(
        cls, number: int, loss: float | None, dev: Mapping[str, ErrorSums], sites: Collection[str]
    ) -> Self:
        """It has rates only if all of `sites` answered, since other rounds' would not compare."""
        sums = ErrorSums.total(dev.values())
        whole = sums.words and set(sites) <= set(dev)
        return cls(
            round=number,
            loss=loss,
            dev_wer=sums.errors / sums.words if whole else None,
            dev_cer=sums.character_errors / sums.characters if whole else None,
            dev=dict(sorted(dev.items())),
        )


class State(Value):
    """How far one method has come, with one seed."""

    round: int = 0
    clustering: Clustering = Clustering()
    usage: dict[str, RouteReply] = {}
    summed_usage: RouteReply | None = None  # under masks, where `usage` has only counts
    files: Files = {}  # by site, if sites are served different ones
    own_rounds: dict[str, int] = {}  # when each site last trained the parts that it keeps
    scores: dict[str, Round] = {}  # for a warm-up: its dev score under each way of scoring
    history: list[Round] = []
    seconds: float = 0.0
    bytes_up: int = 0
    bytes_down: int = 0
    test: dict[str, EvaluateReply] | None = None
    groupings: list[Grouping] = []  # those that `test` was scored by
    tested: tuple[int, dict[str, int]] | None = None  # its round and own rounds, if not the latest

    def spent(self, then: Meter, now: Meter, **changes: object) -> "State":
        """With the time and traffic between two readings added."""
        totals = {
            "seconds": self.seconds + now[0] - then[0],
            "bytes_up": self.bytes_up + now[1] - then[1],
            "bytes_down": self.bytes_down + now[2] - then[2],
        }
        return self.model_copy(update=totals | changes)


def _from_format_1(content: dict[str, Any]) -> dict[str, Any]:
    """It listed files for every site, and the coordinator held the sites' own models too."""
    content["clustering"]["router"].pop("blended", None)  # the method says it
    slots = content.pop("slots")
    return _from_format_2(content | {"files": slots, "scored": bool(slots)})


def _from_format_2(content: dict[str, Any]) -> dict[str, Any]:
    """A warm-up had one dev score at most."""
    scored = content.pop("scored", False) and content["history"]
    return content | {"scores": {PLAIN_SCORING: content["history"][0]} if scored else {}}


@dataclass(frozen=True)
class Checkpoints:
    folder: Path

    def _rounds(self) -> list[Path]:
        return sorted(self.folder.glob("round-*"), key=lambda path: int(path.name.split("-")[1]))

    def _folder_of(self, round_number: int | None) -> Path:
        return self._rounds()[-1] if round_number is None else self.folder / f"round-{round_number}"

    def state(self, round_number: int | None = None) -> State | None:
        """That of the latest round, or of one that was kept."""
        if not self._rounds():
            return None
        path = self._folder_of(round_number) / "state.json"
        migrations = {1: _from_format_1, 2: _from_format_2}
        try:
            return State.model_validate(read_versioned(path, FORMAT, migrations))
        except (ValidationError, KeyError, TypeError, AttributeError) as error:
            raise InputError(
                f"{path} is damaged. Delete {self.folder} to train it anew."
            ) from error

    def weights(self, number: int = 0, round_number: int | None = None) -> Weights:
        """One of the files of the latest round, or of one that was kept."""
        path = weights_path(self._folder_of(round_number), number)
        try:
            return read_weights(path)
        except InputError as error:
            raise InputError(
                f"{path} is missing or damaged, so restore it from a copy, or delete "
                f"{self.folder} to train it anew."
            ) from error

    def save(self, state: State, files: Iterable[Weights], keep: Collection[int] = ()) -> None:
        """Every earlier round goes, but for those in `keep`."""
        with atomic_folder(self.folder / f"round-{state.round}") as folder:
            for number, weights in enumerate(files):
                write_weights(weights_path(folder, number), weights)
            write_versioned(folder / "state.json", FORMAT, state.model_dump(mode="json"))
        for stale in [*self._rounds()[:-1], *self.folder.glob(".*.part")]:
            if stale.name not in {f"round-{number}" for number in keep}:
                shutil.rmtree(stale)

    def amend(self, state: State) -> None:
        """New facts about the latest round's models."""
        write_versioned(self._rounds()[-1] / "state.json", FORMAT, state.model_dump(mode="json"))
