"""Where and how `fcpfl transcribe` writes what it has heard."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import write_atomically
from fcpfl_app.base.writable import check_free, check_new
from fcpfl_app.corpus import audio
from fcpfl_app.corpus.manifest import PATIENT
from fcpfl_app.corpus.recordings import Recording
from fcpfl_app.recognition.transcript import Transcript
from fcpfl_app.recognition.words import Word
from fcpfl_app.report.timed_text import Format
from fcpfl_app.report.timed_text.turns import TimedText


def in_file_time(transcript: Transcript, recording: Recording) -> Transcript:
    """A manifest's row may be a part of its recording."""
    if recording.row is None:
        return transcript
    clock = recording.clock()

    def moved(word: Word) -> Word:
        return replace(word, start=clock(word.start), end=clock(word.end))

    segments = tuple(
        replace(s, start=clock(s.start), end=clock(s.end), words=tuple(map(moved, s.words)))
        for s in transcript.segments
    )
    return replace(transcript, segments=segments)


class Lines:
    """One line for each recording, as text or as JSON."""

    def __init__(self, as_json: bool, named: bool, out: Path | None) -> None:
        if out:
            check_free(out, "file")
        self._as_json, self._named, self._out, self._kept = as_json, named, out, list[str]()
        self.synthetic = False

    def add(self, recording: Recording, transcript: Transcript | None) -> None:
        if transcript is None:
            return
        line = f"{recording.name}\t{transcript.text}" if self._named else transcript.text
        if self._as_json:
            row = {"row": recording.row.number} if recording.row else {}
            words = {"words": list(map(asdict, transcript.words))}
            fields = {"audio": recording.name, **row, **asdict(transcript), **words}
            line = json.dumps(fields | {"synthetic_model": self.synthetic})
        if self._out:
            self._kept.append(f"{line}\n")
        else:
            print(line, flush=True)

    def close(self) -> None:
        if self._out and self._kept:
            if os.path.lexists(self._out):  # made meanwhile, and hours of work must not be lost
                print(*self._kept, sep="", end="")
                raise InputError(f"{self._out} exists by now, so the lines were printed instead.")
            write_atomically(self._out, "".join(self._kept).encode(errors="surrogateescape"))


class Files:
    """One document for each audio file, which is written once all its rows have been heard."""

    def __init__(self, kind: Format, recordings: Sequence[Recording], out: Path | None) -> None:
        self._kind, self._left = kind, Counter(map(_source, recordings))
        self._said: dict[Path, list[tuple[str, Sequence[Word]]]] = defaultdict(list)
        self._places = _places(list(self._left), kind, out) if out else {}
        self.language: str | None = None
        if not out and len(self._left) > 1:
            raise InputError(
                f"Each of the {len(self._left)} recordings gets its own {kind.suffix} file. "
                "Add --out with a new folder for them."
            )

    def add(self, recording: Recording, transcript: Transcript | None) -> None:
        source, speaker = _source(recording), recording.row.speaker if recording.row else ""
        if transcript:
            if speaker == PATIENT:  # the manifest names nobody
                channel = recording.row and recording.row.channel
                speaker = f"channel {channel}" if channel else ""
            self._said[source] += [(speaker, segment.words) for segment in transcript.segments]
        self._left[source] -= 1
        if self._left[source] or not (said := self._said.pop(source, None)):
            return
        name = self._places.get(source, source).stem
        timed = TimedText.of(name, audio.duration(source), self.language, said)
        if self._places:
            check_new(self._places[source], "place")  # transcribing can take long
            write_atomically(self._places[source], self._kind.write(timed))
        else:
            print(self._kind.write(timed), end="", flush=True)

    def close(self) -> None:
        """Each file is whole already."""


def _source(recording: Recording) -> Path:
    return Path(os.path.normpath(recording.path.absolute()))


def _places(sources: Sequence[Path], kind: Format, out: Path) -> dict[Path, Path]:
    """The folders below the recordings' common one are kept, so that equal names stay apart."""
    if out.suffix.lower() == (suffix := kind.suffix).lower():
        if len(sources) > 1:
            raise InputError(
                f"{out} is one file, and there are {len(sources)} recordings. Give a new folder."
            )
        check_free(out, "file")
        return {sources[0]: out}
    check_free(out)
    root = os.path.commonpath([source.parent for source in sources])
    whole = {
        source: out / source.relative_to(root).with_name(kind.name(source.name))
        for source in sources
    }
    # Folded, since some file systems take A.srt for a.srt.
    stems = Counter(str(place.with_suffix("")).casefold() for place in whole.values())
    stems.update(str(place).casefold() for place in whole.values() if place.suffix)
    if len(set(whole.values())) < len(whole):
        raise InputError(f"Two recordings would get one {suffix} file. Rename one of them.")
    return {
        source: place.with_suffix(suffix)
        if stems[str(place.with_suffix("")).casefold()] == 1
        else place.with_name(place.name + suffix)
        for source, place in whole.items()
    }
