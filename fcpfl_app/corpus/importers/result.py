"""What an importer kept, and what it left out and why."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fcpfl_app.corpus import audio
from fcpfl_app.corpus.audio.source import AudioError
from fcpfl_app.corpus.manifest import times
from fcpfl_app.corpus.manifest.cells import spaced

_REASONS = {
    "missing": "no recording",
    "unreadable": "unreadable audio",
    "corrupt": "empty or corrupt audio",
}


@dataclass(frozen=True)
class Entry:
    where: str  # the file, and the line if it has several
    audio: Path | None  # None for a transcript alone
    seconds: float
    cells: dict[str, str]


@dataclass(frozen=True)
class LeftOut:
    where: str
    reason: str
    detail: str = ""


@dataclass
class ImportResult:
    kept: list[Entry] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    _lengths: dict[Path, float] = field(default_factory=dict)

    def leave(self, where: str | Path, reason: str, detail: str = "") -> None:
        self.left_out.append(LeftOut(str(where), reason, detail))

    def keep(
        self, where: str | Path, file: Path, spans: Sequence[times.Span] = (), **cells: str
    ) -> None:
        """Unless the recording's header speaks against it. No `spans` means all of it.

        `cells` are the manifest's, such as `channel`, counted from 1, and `language`, a code.
        """
        try:
            length = self.length(file)
        except AudioError as error:
            self.leave(where, _REASONS[error.fault], str(error))
            return
        spans = [(round(start, 3), round(end, 3)) for start, end in spans]
        for start, end in spans:
            if not 0 <= start < min(end, length) or end > length + audio.END_SLACK_SECONDS:
                detail = f"{file} lasts {length:.2f} s, and has no part from {start:g} to {end:g}."
                self.leave(where, "bad times", detail)
                return
        if len(spans) > 1:
            cells["segments"] = times.written(spans)
        elif spans:
            cells["start"], cells["end"] = (f"{time:.3f}" for time in spans[0])
        seconds = sum(end - start for start, end in spans) if spans else length
        cells = {name: spaced(cell) for name, cell in cells.items()}
        self.kept.append(Entry(str(where), file, seconds, cells))

    def keep_text(self, where: Path, **cells: str) -> None:
        self.kept.append(Entry(str(where), None, 0.0, {n: spaced(c) for n, c in cells.items()}))

    def length(self, file: Path) -> float:
        if file not in self._lengths:
            self._lengths[file] = audio.duration(file)
        return self._lengths[file]

    def drop(self, unwanted: Collection[int], reason: str, detail: str = "") -> None:
        """Leave out the kept entries at these positions after all."""
        for index in sorted(unwanted):
            self.leave(self.kept[index].where, reason, detail)
        self.kept = [entry for index, entry in enumerate(self.kept) if index not in unwanted]
