"""What each run has used of the policy's limits, and whose speech. It never leaves the site."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from fcpfl_app.base.files import file_name, write_versioned
from fcpfl_app.base.stored import read_value
from fcpfl_app.base.values import Value
from fcpfl_app.site import audit
from fcpfl_app.site.policy import LimitError, Policy, PolicyError

FOLDER, _FORMAT = "ledger", 1
MOST_ROUTERS = 8  # a comparison of all methods uses five


class Account(Value):
    run: str
    split_seed: int | None = None  # None for a run from before sites chose, which keeps its own
    questions: int = 0
    seconds: float = 0.0
    bytes: int = 0
    caches: list[str] = []  # the folders that hold what was computed from the speech
    enrolled: list[str] = []  # speakers, as `consent.mark` gives them
    trained: list[str] = []
    sent: list[str] = []  # the kinds of reply that have left with arrays
    routers: list[str] = []  # their hashes, if the policy forbids cluster-sums


def _read(path: Path) -> Account:
    return read_value(path, Account, _FORMAT)


def accounts(records: Path) -> list[Account]:
    return [_read(path) for path in sorted((records / FOLDER).glob("run-*.json"))]


class Ledger:
    """A run is charged under its name and under Flower's id, so changing one resets nothing."""

    def __init__(self, policy: Policy, run: str, run_id: int) -> None:
        self._policy, self._run, self._folder = policy, run, policy.records / FOLDER
        self._named = self._folder / f"run-{file_name(run)}.json"
        self._paths = self._named, self._folder / f"id-{run_id}.json"

    @contextmanager
    def _locked(self) -> Iterator[None]:
        self._policy.records.mkdir(parents=True, exist_ok=True, mode=0o700)
        self._folder.mkdir(exist_ok=True)
        with FileLock(self._folder / ".lock"):
            yield

    def _account(self, path: Path) -> Account:
        if path.exists():
            return _read(path)
        older = path == self._named and self._run in audit.runs_of_format_1(self._policy.records)
        return Account(run=self._run, split_seed=None if older else self._policy.split_seed)

    def _change(self, path: Path, **changes: Any) -> None:
        write_versioned(path, _FORMAT, self._account(path).model_dump() | changes)

    @property
    def split_seed(self) -> int | None:
        """That of the policy when the run began."""
        return self._account(self._named).split_seed

    @property
    def seconds_left(self) -> float:
        used = max(self._account(path).seconds for path in self._paths)
        return self._policy.max_hours * 3600 - used

    def charge(self, *, questions: int = 0, seconds: float = 0.0, size: int = 0) -> None:
        """Time is spent already. Questions and bytes are refused if they would pass a limit."""
        policy = self._policy
        with self._locked():
            before = [self._account(path) for path in self._paths]
            passed = {
                "max-questions": questions
                and max(a.questions for a in before) + questions > policy.max_questions,
                "max-hours": questions and self.seconds_left <= 0,
                "max-gb": size and max(a.bytes for a in before) + size > policy.max_gb * 1e9,
            }
            if key := next((key for key, over in passed.items() if over), None):
                raise LimitError(key)
            for path, account in zip(self._paths, before, strict=True):
                self._change(
                    path,
                    questions=account.questions + questions,
                    seconds=account.seconds + seconds,
                    bytes=account.bytes + size,
                )

    def count_router(self, digest: str) -> None:
        """Counts under many nearly equal routers would home in on one utterance's feature."""
        with self._locked():
            known = [{*self._account(path).routers, digest} for path in self._paths]
            if max(map(len, known)) > MOST_ROUTERS:
                raise PolicyError(
                    f"With cluster-sums = false, a run may use {MOST_ROUTERS} clusterings at most."
                )
            for path, routers in zip(self._paths, known, strict=True):
                self._change(path, routers=sorted(routers))

    def note(self, **additions: set[str]) -> None:
        """Add to the account's lists."""
        with self._locked():
            known = self._account(self._named).model_dump()
            if any(new - set(known[name]) for name, new in additions.items()):
                joined = {name: sorted({*known[name], *new}) for name, new in additions.items()}
                self._change(self._named, **joined)
