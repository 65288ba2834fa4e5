"""Atomic writes, versioned JSON and the cache's location."""

import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.hashes import content_hash as content_hash

Migration = Callable[[dict[str, Any]], dict[str, Any]]


def cache_root() -> Path:
    if chosen := os.environ.get("FCPFL_CACHE"):
        return Path(chosen).expanduser().resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fcpfl"


def absolute(path: Path) -> Path:
    """A link to a file stays where it is, since the paths in it are relative to there."""
    return path.expanduser().parent.resolve() / path.name


def _beside(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.part")


def write_atomically(path: Path, content: bytes | str, *, durable: bool = True) -> None:
    """Readers see the old file or the whole new one. `durable` extends that to a power cut."""
    part = _beside(path)
    try:
        with part.open("wb") as file:
            with suppress(FileNotFoundError):  # a private file stays private
                shutil.copymode(path, part)
            file.write(content.encode() if isinstance(content, str) else content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        part.replace(path)
    finally:
        part.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder that takes the place of `path` once the block has succeeded."""
    part, old = _beside(path), _beside(path)
    part.mkdir()
    try:
        yield part
        if path.exists():
            path.rename(old)
        part.rename(path)
        if old.exists():
            shutil.rmtree(old)
    finally:
        if part.exists():
            shutil.rmtree(part)


def link_or_copy(source: str, target: str) -> None:
    """For a large file that is never changed in place."""
    try:
        os.link(source, target)
    except OSError:  # not every file system has links
        shutil.copyfile(source, target)


def write_versioned(path: Path, version: int, content: dict[str, Any]) -> None:
    document = {"format": version, **content}
    write_atomically(path, json.dumps(document, indent=1, allow_nan=False) + "\n")


def read_versioned(
    path: Path, version: int, migrations: Mapping[int, Migration] = {}
) -> dict[str, Any]:
    """`migrations` turn the content of older formats into that of `version`."""
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        raise InputError(f"{path} cannot be read ({error}). Restore it from a copy.") from error
    found = content.pop("format", None) if isinstance(content, dict) else None
    if isinstance(found, int) and found in migrations:
        return migrations[found](content)
    if found != version:
        raise InputError(
            f"{path} has format {found}, and this fcpfl reads format {version}. "
            "Upgrade fcpfl if a newer release wrote it."
        )
    return dict(content)


def file_name(text: str) -> str:
    """`text` as one name in a folder, whoever chose it. Different texts give different names."""
    if re.fullmatch(r"\w[\w.-]{0,99}", text, re.ASCII):
        return text
    plain = re.sub(r"[^\w-]+", "-", text, flags=re.ASCII).strip("-")[:80] or "x"
    return f"{plain}-{hashlib.sha256(text.encode()).hexdigest()[:6]}"


def shipped(name: str) -> Path:
    """Inside the package in a wheel, and in deploy/ in a checkout."""
    inside = Path(__file__).parents[1] / "deploy" / "files"
    return (inside if inside.exists() else Path(__file__).parents[2] / "deploy") / name
