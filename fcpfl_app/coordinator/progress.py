"""What the run is doing and how long is left, for Flower's log and for the launcher."""

import logging
import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from fcpfl_app.base.files import read_versioned, write_versioned
from fcpfl_app.base.values import Value

FILE = "progress.json"
FORMAT = 1
log = logging.getLogger("flwr")


class Status(Value):
    lines: list[str] = []
    activity: str = "Starting Flower"
    ends_at: float | None = None  # by the wall clock
    finished: bool = False
    error: str | None = None
    bad_input: bool = False


def read_status(folder: Path) -> Status:
    path = folder / FILE
    return Status.model_validate(read_versioned(path, FORMAT)) if path.exists() else Status()


class Progress:
    """Work is counted in seconds of audio, weighted by what is done to them."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._path = folder, folder / FILE
        self._status = Status()
        self._planned: dict[Hashable, float] = {}
        self._work = self._seconds = self._written = 0.0
        self._later = 0.0
        self.on_plan: Callable[[float], None] = lambda work: None  # hears each plan's total
        self.on_round: Callable[[str, int, dict[str, float | None]], None] = lambda *news: None
        self._doubtful: dict[str, set[Hashable]] = {}

    @property
    def activity(self) -> str:
        return self._status.activity

    def update(self, **changes: object) -> None:
        self._status = self._status.model_copy(update=changes)
        self._written = time.monotonic()
        write_versioned(self._path, FORMAT, self._status.model_dump())

    def say(self, line: str) -> None:
        log.info("%s", line)
        self.update(lines=[*self._status.lines, line])

    def say_once(self, line: str) -> None:
        if line not in self._status.lines:
            self.say(line)

    def plan(self, work: dict[Hashable, float], later: float = 0.0) -> None:
        """`later` is a guess at work that is not planned yet."""
        self._planned, self._later = dict(work), later
        self.on_plan(sum(work.values()) + later)

    def doubt(self, owner: str, keys: Iterable[Hashable]) -> None:
        """Planned steps that may never be taken. They stay out of the estimate until they are."""
        self._doubtful[owner] = set(keys)

    def likely(self, work: dict[Hashable, float]) -> dict[Hashable, float]:
        doubtful = set[Hashable]().union(*self._doubtful.values())
        return {key: cost for key, cost in work.items() if key not in doubtful}

    @contextmanager
    def step(
        self, key: Hashable, activity: str, *, may_be_cached: bool = False
    ) -> Iterator[Callable[[float], None]]:
        """Yields a function that takes the share of the step that is done.

        A step that the cache may shorten guides the estimate only until another has been timed.
        """
        work, began = self._planned.pop(key, 0.0), time.monotonic()

        def reached(share: float) -> None:
            if time.monotonic() - self._written > 2:
                counts = not may_be_cached or not self._work
                timed = (work * share, time.monotonic() - began) if counts else (0.0, 0.0)
                self.update(ends_at=self._ends_at(work * (1 - share), *timed))

        log.info("%s", activity)
        self.update(activity=activity, ends_at=self._ends_at(work, 0.0, 0.0))
        yield reached
        if work and not may_be_cached:
            self._work += work
            self._seconds += time.monotonic() - began

    def _ends_at(self, rest_of_step: float, work: float, seconds: float) -> float | None:
        if not self._work + work:
            return self._status.ends_at
        pace = (self._seconds + seconds) / (self._work + work)
        planned = sum(self.likely(self._planned).values())
        return time.time() + pace * (rest_of_step + planned + self._later)
