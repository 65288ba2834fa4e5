"""Hashes of files' content, remembered so that an unchanged file is read once."""

import hashlib
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path

_VERSION = 1  # of the stored entries
_TICK_NS = 2 * 10**9  # FAT's timestamps, the coarsest in use
_store: ContextVar[Path | None] = ContextVar("hash store", default=None)


@contextmanager
def stored_hashes(cache_root: Path) -> Iterator[None]:
    """Let `content_hash` keep its results on disk, within this block and this thread.

    Outside such a block it writes nothing. Several processes may share one store.

    Args:
        cache_root: The cache's folder. The store is its subfolder `hashes`.
    """
    token = _store.set(cache_root / "hashes")
    try:
        yield
    finally:
        _store.reset(token)


def forget_hashes(cache_root: Path) -> None:
    if (store := cache_root / "hashes").exists():
        shutil.rmtree(store)


def content_hash(path: Path) -> str:
    """The SHA-256 of a file, which is read only if it is new or has changed.

    Args:
        path: The file.

    Returns:
        The hash in hexadecimal.

    Raises:
        OSError: The file cannot be read, or the store cannot be written.
    """
    now, stat = time.time_ns(), path.stat()
    # A file written this recently could be written again and keep its timestamps.
    if now - stat.st_ctime_ns <= _TICK_NS or abs(now - stat.st_mtime_ns) <= _TICK_NS:
        return _read(path)
    # Copying tools restore the modification time, but they cannot restore the change time.
    state = f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns} {stat.st_ino}"
    return _remembered(path.absolute(), state, _store.get())


def _read(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@lru_cache(maxsize=4096)  # many rows can be segments of one long file
def _remembered(path: Path, state: str, store: Path | None) -> str:
    if store is None:
        return _read(path)
    place = store / hashlib.sha256(os.fsencode(path)).hexdigest()  # a path can name a patient
    with suppress(FileNotFoundError):
        stored = place.read_text("ascii", "replace")
        if stored == _entry(stored[:64], state):
            return stored[:64]
    digest = _read(path)
    store.mkdir(parents=True, exist_ok=True, mode=0o700)
    place.write_text(_entry(digest, state), "ascii")
    return digest


def _entry(digest: str, state: str) -> str:
    """With a checksum, which an outdated, damaged or half-written entry fails."""
    return digest + hashlib.sha256(f"{_VERSION} {state} {digest}".encode()).hexdigest()
