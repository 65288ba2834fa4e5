"""Decoding with libsndfile, which is faster than FFmpeg but believes what a header says."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial

import numpy as np
import soundfile
from numpy.typing import NDArray

from fcpfl_app.base.values import Floats
from fcpfl_app.corpus.audio import ogg
from fcpfl_app.corpus.audio.excerpt import Excerpt, Reader
from fcpfl_app.corpus.audio.source import BLOCK_SAMPLES, Source, Stretch, not_audio

_UNKNOWN_SIZE = 0x7F000000  # a recorder that streams writes this or more
_UNKNOWN_FRAMES = 2**62
_LARGE_SIZES = range(2**32, 2**48)  # only RF64 and W64 can state these
# For those two, it logs only the whole file's shortfall.
_SHORTFALL = re.compile(
    r"^ *(?:data|SSND|Data Size|Riff size|riff) *: (\d+) \(should be (\d+)\)", re.MULTILINE
)
_SPHERE_FRAMES = re.compile(rb"\nsample_count -i (\d+)")
_FOR_FFMPEG = ("VORBIS", "GSM610")  # it closes gaps in the first, and cannot seek in the second
_FRAME_SYNC = re.compile(rb"\xff[\xe0-\xff]")


def source(excerpt: Excerpt, *, last_resort: bool = False) -> Source | None:
    """None if FFmpeg should read it. As a `last_resort`, None only if libsndfile cannot."""
    if _FRAME_SYNC.match(excerpt.head(2)) and excerpt.path.suffix.lower() != ".vox":
        return None  # its MP3 decoder would print complaints
    try:
        with _opened(excerpt) as file:
            if not 0 < file.frames < _UNKNOWN_FRAMES or file.subtype.startswith("MPEG"):
                return None
            if not (last_resort or _is_right(file, excerpt)):
                return None
            blocks = partial(_blocks if file.seekable() else _held_blocks, excerpt)
            stretch = Stretch(file.samplerate, file.channels, file.frames, blocks)
            return Source((stretch,), _lacking(file, excerpt), as_cached=excerpt.whole)
    except (soundfile.SoundFileError, TypeError):  # a TypeError is for a name that ends in .raw
        return None


@contextmanager
def _opened(excerpt: Excerpt) -> Iterator[soundfile.SoundFile]:
    with ExitStack() as stack:
        what = os.fsencode(excerpt.path) if excerpt.whole else stack.enter_context(Reader(excerpt))
        yield stack.enter_context(soundfile.SoundFile(what))


def _is_right(file: soundfile.SoundFile, excerpt: Excerpt) -> bool:
    if file.subtype == "OPUS":
        return ogg.is_even_opus(excerpt)
    if file.format == "FLAC":
        from fcpfl_app.corpus.audio import ffmpeg  # slow to import

        return ffmpeg.ends_at(excerpt, file.frames)
    beyond_its_header = file.format in ("WAV", "WAVEX") and excerpt.size > 2**32
    return file.subtype not in _FOR_FFMPEG and not beyond_its_header


def _lacking(file: soundfile.SoundFile, excerpt: Excerpt) -> float:
    """libsndfile reads what is left of a file that was cut short, and at most logs it."""
    promised = held = 0
    if sizes := _SHORTFALL.search(file.extra_info):
        promised, held = map(int, sizes.groups())
    elif file.format == "NIST" and (count := _SPHERE_FRAMES.search(excerpt.head(1024))):
        promised, held = int(count[1]), file.frames
    if not (0 < held < promised and (promised < _UNKNOWN_SIZE or promised in _LARGE_SIZES)):
        return 0.0
    return float(file.frames / file.samplerate * (promised / held - 1))


def _blocks(excerpt: Excerpt, first: int, count: int) -> Iterator[Floats]:
    try:
        with _opened(excerpt) as file:
            # soundfile seeks after every read of a seekable file, which unsettles Opus.
            file.seekable = lambda: False
            if first:
                file.seek(first)
            step = BLOCK_SAMPLES // file.channels
            while count and len(block := file.read(min(count, step), "float32", always_2d=True)):
                count -= len(block)
                yield block
    except soundfile.SoundFileError as error:
        raise not_audio(excerpt.path, getattr(error, "error_string", str(error))) from error


def _held_blocks(excerpt: Excerpt, first: int, count: int) -> Iterator[Floats]:
    """For telephone codecs that can only be read from their start."""
    wanted = _whole(excerpt, excerpt.path.stat().st_ctime_ns)[first : first + count]
    for at in range(0, len(wanted), BLOCK_SAMPLES):
        yield wanted[at : at + BLOCK_SAMPLES]


@lru_cache(maxsize=1)
def _whole(excerpt: Excerpt, changed: int) -> NDArray[np.float32]:
    with _opened(excerpt) as file:
        frames, channels = file.frames, file.channels
    return np.concatenate([np.zeros((0, channels), np.float32), *_blocks(excerpt, 0, frames)])
