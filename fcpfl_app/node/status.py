"""What a running node says of itself, in a file, so that it needs no port."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from fcpfl_app.base.errors import InputError, RunError
from fcpfl_app.base.files import read_versioned, write_versioned
from fcpfl_app.base.values import Value
from fcpfl_app.node import faults

_FILE, _LOCK, _FORMAT = "node.json", "node.lock", 1
_STALE_SECONDS = 60  # it is written every few seconds, unless a connection is timing out


class Connection(Value):
    problem: str | None = None
    cause: faults.Cause | None = None
    clock_error: float | None = None  # the seconds by which this machine is ahead, if known

    @property
    def wrong_clock(self) -> str | None:
        return faults.wrong_clock(self.clock_error)


@contextmanager
def only_node(records: Path) -> Iterator[None]:
    try:
        lock = FileLock(records / _LOCK).acquire(timeout=3)  # a health check holds it for a moment
    except Timeout as error:
        raise InputError(f"A node is running with {records} already. Stop it first.") from error
    with lock:
        report(records, Connection(problem="It is starting."))
        yield


def _is_running(records: Path) -> bool:
    if not (records / _LOCK).exists():
        return False
    try:
        with FileLock(records / _LOCK).acquire(timeout=0.2):
            return False
    except Timeout:
        return True


def report(records: Path, connection: Connection) -> None:
    write_versioned(records / _FILE, _FORMAT, connection.model_dump())


def of_running_node(records: Path) -> Connection | None:
    if not _is_running(records):
        return None
    if (age := time.time() - (records / _FILE).stat().st_mtime) > _STALE_SECONDS:
        return Connection(problem=f"It has not reported for {age:.0f} seconds. Restart it.")
    return Connection.model_validate(read_versioned(records / _FILE, _FORMAT))


def check(records: Path) -> None:
    if not (connection := of_running_node(records)):
        raise RunError("The node is not running. Start it with fcpfl deploy node.")
    if connection.problem:
        raise RunError(f"The node is running, and is not connected. {connection.problem}")
