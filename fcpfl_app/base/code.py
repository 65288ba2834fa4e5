"""The hash by which a hospital can tell which code ran."""

import hashlib
from functools import cache
from pathlib import Path


@cache
def code_hash() -> str:
    """Of this package's Python files, so that a clone and its wheel give the same."""
    root = Path(__file__).parents[1]
    files = sorted((path.relative_to(root).as_posix(), path) for path in root.rglob("*.py"))
    lines = (f"{hashlib.sha256(path.read_bytes()).hexdigest()}  ./{name}\n" for name, path in files)
    return hashlib.sha256("".join(lines).encode()).hexdigest()
