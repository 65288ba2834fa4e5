"""Opening a recording, with libsndfile or else with ffmpeg."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import soundfile

from fcpfl_app.base.values import Floats
from fcpfl_app.corpus.audio import ffmpeg, mp3
from fcpfl_app.corpus.audio.source import BLOCK_SAMPLES, AudioError, Source
from fcpfl_app.corpus.manifest import paths

_MP3_LEAD_SECONDS = 0.5
_UNKNOWN_SIZE = 0x7FFF0000  # a recorder that streams writes this or more


@contextmanager
def opened(path: Path) -> Iterator[Source]:
    check_present(path)
    try:
        try:
            file = soundfile.SoundFile(os.fsencode(path))
        except soundfile.SoundFileError:
            if not ffmpeg.recognises(path):
                raise
            yield _not_empty(ffmpeg.source(path), path)
            return
        with file:
            yield _not_empty(_source(file, path), path)
    except (soundfile.SoundFileError, TypeError) as error:
        reason = getattr(error, "error_string", str(error)).rstrip(".")
        raise AudioError(
            "corrupt", f"{path} is not readable audio ({reason}). Save it as WAV, FLAC, Ogg or MP3."
        ) from error


def check_present(path: Path) -> None:
    if not paths.is_file(path):
        cure = "Correct the path."
        if paths.names_a_drive(path):
            cure = "The path is another computer's. Make it relative to the manifest's folder."
        raise AudioError("missing", f"{path} does not exist. {cure}")
    if not os.access(path, os.R_OK):
        raise AudioError("unreadable", f"{path} may not be read. Change its permissions.")


def _source(file: soundfile.SoundFile, path: Path) -> Source:
    frames = mp3.frames(path, file.samplerate, file.frames) if file.format == "MP3" else file.frames
    if frames is None:
        return ffmpeg.source(path)
    # libsndfile reads what is left of a WAV file that was cut short, and only logs it.
    if sizes := re.search(r"^data : (\d+) \(should be (\d+)\)", file.extra_info, re.MULTILINE):
        promised, held = map(int, sizes.groups())
        if 0 < held < 0.9 * promised and promised < _UNKNOWN_SIZE:
            raise AudioError(
                "corrupt", f"{path} breaks off after {held / promised:.0%} of it. Copy it again."
            )
    return Source(file.samplerate, frames, partial(_blocks, file))


def _not_empty(source: Source, path: Path) -> Source:
    if source.frames == 0:
        raise AudioError("corrupt", f"{path} holds no audio. Replace it or leave it out.")
    return source


def _blocks(file: soundfile.SoundFile, first: int, count: int | None) -> Iterator[Floats]:
    # An MP3 frame leans on those before it, so what follows a seek is garbled. Hence the lead,
    # and hence this: soundfile seeks after every read of a file that it takes to be seekable.
    file.seekable = lambda: False
    lead = min(first, round(_MP3_LEAD_SECONDS * file.samplerate)) if file.format == "MP3" else 0
    if first:
        file.seek(first - lead)
        file.read(lead, "float32")
    left, step = file.frames if count is None else count, BLOCK_SAMPLES // file.channels
    while left and len(block := file.read(min(left, step), "float32", always_2d=True)):
        left -= len(block)
        yield block
