"""Audio paths as another computer wrote them."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

_ELSEWHERE = re.compile(r"[A-Za-z]:/|//")  # a Windows drive or share


def is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113  Path.is_file raises on a name that is too long


def names_a_drive(path: Path) -> bool:
    return path.root == "//" or any(re.fullmatch(r"[A-Za-z]:", part) for part in path.parts)


def is_url(path: Path) -> bool:
    return any(re.fullmatch(r"[a-z][a-z0-9+]+:", part, re.IGNORECASE) for part in path.parts[:-1])


def locate(folder: Path, cells: Sequence[str]) -> list[Path]:
    """Where each file is. A path that leads nowhere is kept, to be reported as missing."""
    finder = _Finder(folder)
    typed = [cell.strip('"').replace("\\", "/") for cell in cells]
    cut = finder.moved_from([path for path in typed if _ELSEWHERE.match(path)])
    found = []
    for cell, path in zip(cells, typed, strict=True):
        moved = "/".join(path.split("/")[cut:]) if cut and _ELSEWHERE.match(path) else path
        exact = folder / cell
        file = exact if is_file(exact) else finder.find(moved) or finder.clip(path)
        found.append(file or folder / path)
    return found


def _loose(name: str) -> str:
    """Windows ignores case, and macOS also how an accent is encoded."""
    return unicodedata.normalize("NFC", name).lower()


class _Finder:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._listings: dict[Path, dict[str, list[str]]] = {}

    def moved_from(self, paths: list[str]) -> int:
        """How many leading parts stand for the manifest's folder, or 0.

        They are the same in every row, so that two files can never be taken for one.
        """
        folders = [_loose(path).split("/")[:-1] for path in paths]
        sample = [path.split("/") for path in paths[:: len(paths) // 20 + 1]]
        for cut, names in enumerate(zip(*folders, strict=False), 1):
            if len(set(names)) > 1:
                break
            if any(parts[cut] and self.find("/".join(parts[cut:])) for parts in sample):
                return cut
        return 0

    def find(self, path: str) -> Path | None:
        if is_file(self._folder / path):
            return self._folder / path
        here = self._folder
        for part in Path(path).parts:
            names = [part] if part in ("/", "..") else self._listing(here).get(_loose(part), [])
            if part not in names and len(names) != 1:
                return None
            here /= part if part in names else names[0]
        return here if is_file(here) else None

    def clip(self, name: str) -> Path | None:
        """Common Voice gives only a file's name, and its first releases left out the extension."""
        if not name or "/" in name:
            return None
        places = (f"clips/{name}", f"clips/{name}.mp3", f"audios/{name}")
        return next(filter(None, map(self.find, places)), None)

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._listings:
            self._listings[folder] = defaultdict(list)
            if os.access(folder, os.R_OK) and folder.is_dir():
                for entry in folder.iterdir():
                    self._listings[folder][_loose(entry.name)].append(entry.name)
        return self._listings[folder]
