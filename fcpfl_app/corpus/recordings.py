"""The recordings that a user names for transcribing: files, folders and manifests."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.values import Floats
from fcpfl_app.base.writable import explain
from fcpfl_app.corpus import audio, manifest, media

_TABLES = (".csv", ".tsv", ".tab", ".txt", ".xlsx", ".xlsm", ".xls", ".json", ".jsonl", ".ndjson")


@dataclass(frozen=True)
class Recording:
    name: str  # as the user knows it
    path: Path
    row: manifest.Row | None = None

    @property
    def parts(self) -> list[audio.Part]:
        row = self.row
        return [(None, None)] if row is None else [*row.segments] or [(row.start, row.end)]

    def _spans(self) -> list[tuple[float, float]]:
        return [
            (start or 0.0, audio.duration(self.path) if end is None else end)
            for start, end in self.parts
        ]

    def open(self) -> tuple[Iterator[Floats], float]:
        """Its blocks of 16 kHz mono samples, and their seconds."""
        seconds = sum(end - start for start, end in self._spans())
        return audio.blocks(self.path, self.parts, self.row.channel if self.row else None), seconds

    def clock(self) -> Callable[[float], float]:
        """From a time in what was heard to that time in the file."""
        *earlier, last = self._spans()

        def in_file(time: float) -> float:
            for start, end in earlier:
                if time < end - start:
                    return start + time
                time -= end - start
            return last[0] + time

        return in_file


def named_by(name: str, warn: Callable[[str], None]) -> list[Recording]:
    path = Path(name)
    if path.is_dir():
        if not (files := _in_folder(path, set(), warn)):
            raise InputError(f"{name} holds no recordings. Give a folder of audio or video files.")
        return [Recording(str(file), file) for file in files]
    if path.suffix.lower() not in _TABLES or media.is_recording(path):
        return [Recording(name, path)]
    table = manifest.read(path, "asr", speaker_optional=True, transcribed=False)
    for warning in table.warnings:
        warn(warning)
    return [Recording(str(row.audio), row.audio, row) for row in table.rows]


def _in_folder(folder: Path, visited: set[Path], warn: Callable[[str], None]) -> list[Path]:
    """Without hidden files, such as the ._ companions that macOS leaves."""
    if folder.resolve() in visited:  # by a link
        return []
    visited.add(folder.resolve())
    try:
        paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        warn(f"{explain(error)} Any recordings in it are left out.")
        return []
    return [
        file
        for path in paths
        for file in (_in_folder(path, visited, warn) if path.is_dir() else [path])
        if media.is_recording(file)
    ]
