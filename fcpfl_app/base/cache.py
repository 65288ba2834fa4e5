"""A bounded disk cache of arrays, keyed by content."""

import hashlib
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

from fcpfl_app.base.files import write_atomically

Entry = dict[str, NDArray[Any]]
_VERSION = 1  # raise it when any cached quantity changes its definition
_ABANDONED_SECONDS = 7 * 24 * 3600


def _name(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


class Cache:
    """Each owner (a site) has its own folder, and the limit covers them all."""

    def __init__(self, root: Path, gigabytes: float) -> None:
        self._folder = root / "arrays"
        self._limit = int(gigabytes * 1e9)
        self._size: int | None = None
        # What is kept here is derived from patients' speech.
        self._folder.mkdir(parents=True, exist_ok=True, mode=0o700)

    def _path(self, owner: str, key: str) -> Path:
        return self._folder / _name(owner) / f"{_name(f'{_VERSION}/{key}')}.safetensors"

    @staticmethod
    def clear(root: Path) -> None:
        """Of every owner, since `adapt` and `evaluate` file the same recordings under others."""
        if (folder := root / "arrays").exists():
            shutil.rmtree(folder)

    def scratch(self, name: str) -> Path:
        """A private place for a file that must outlast a message, so is never evicted."""
        for path in self._folder.glob("scratch-*"):
            with suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
                    path.unlink()
        return self._folder / f"scratch-{name}"

    def get(self, owner: str, key: str) -> Entry | None:
        """None if absent or damaged: every entry can be computed again."""
        try:
            return load(self._path(owner, key).read_bytes())
        except (FileNotFoundError, SafetensorError):
            return None

    def put(self, owner: str, key: str, entry: Entry) -> None:
        content = save(entry)
        if len(content) > self._limit:
            return
        if self._size is None or self._size + len(content) > self._limit:
            self._size = self._make_room(len(content))
        write_atomically(self._path(owner, key), content, durable=False)
        self._size += len(content)

    def _make_room(self, wanted: int) -> int:
        files = []
        for path in self._folder.glob("*/*"):  # with any partial files of a killed process
            with suppress(FileNotFoundError):  # another process may be evicting too
                stat = path.stat()
                files.append((stat.st_mtime_ns, stat.st_size, path))
        size = sum(length for _, length, _ in files)
        if size + wanted > self._limit:
            for _, length, path in sorted(files):
                if size + wanted <= 0.9 * self._limit:  # slack, so that scans stay rare
                    break
                path.unlink(missing_ok=True)
                size -= length
        return size
