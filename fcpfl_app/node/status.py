"""What a running node says of itself, in a file, so that it needs no port."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from fcpfl_app.base.errors import InputError, RunError
from fcpfl_app.base.files import read_versioned, write_versioned

_FILE, _LOCK, _FORMAT = "node.json", "node.lock", 1
_STALE_SECONDS = 60  # it is written every few seconds, unless a connection is timing out


@contextmanager
def only_node(records: Path) -> Iterator[None]:
    try:
        lock = FileLock(records / _LOCK).acquire(timeout=3)  # a health check holds it for a moment
    except Timeout as error:
        raise InputError(f"A node is running with {records} already. Stop it first.") from error
    with lock:
        report(records, "It is starting.")
        yield


def is_running(records: Path) -> bool:
    if not (records / _LOCK).exists():
        return False
    try:
        with FileLock(records / _LOCK).acquire(timeout=0.2):
            return False
    except Timeout:
        return True


def report(records: Path, problem: str | None, clock_error: float = 0.0) -> None:
    write_versioned(records / _FILE, _FORMAT, {"problem": problem, "clock_error": clock_error})


def check(records: Path) -> float:
    """It raises unless the node is connected, and gives the seconds by which its clock is ahead."""
    if not is_running(records):
        raise RunError("The node is not running. Start it with fcpfl deploy node.")
    said = read_versioned(records / _FILE, _FORMAT)
    if said["problem"]:
        raise RunError(f"The node is running, and is not connected. {said['problem']}")
    if (age := time.time() - (records / _FILE).stat().st_mtime) > _STALE_SECONDS:
        raise RunError(f"The node has not reported for {age:.0f} seconds. Restart it.")
    return float(said["clock_error"])
