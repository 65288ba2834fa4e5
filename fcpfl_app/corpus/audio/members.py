"""The recordings that one file holds, where files were joined, tagged or never finished.

Both decoders stop where the first header says that the audio ends. So this finds each member's
bytes, and leaves the decoding to them.
"""

import mmap
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Literal

from fcpfl_app.corpus.audio import ogg
from fcpfl_app.corpus.audio.excerpt import Excerpt, Piece
from fcpfl_app.corpus.audio.source import not_audio

MAX_MEMBERS = 10_000
_MAX_CHUNKS = 10_000
_ID3 = re.compile(rb"ID3[\x02-\x04]\x00[\x00-\xf0][\x00-\x7f]{4}")
_FRAME = re.compile(rb"\x00{0,4096}\xff[\xe0-\xff]")  # of MP3 or AAC
_SIZED = re.compile(rb"R(?:IFF|IFX|F64)....WAVE|FORM....AIF[FC]", re.DOTALL)
_CHUNK = re.compile(rb"[A-Za-z0-9_(][ -~]{3}")
_TAG = re.compile(rb"\x00?(?:ID3|TAG|APETAGEX|<\?xml)")
_PADDING = re.compile(rb"\x00{0,4096}")
_AU_WITHOUT_SIZE = re.compile(rb"\.snd....\x00{4}", re.DOTALL)
_BOX = re.compile(rb"....ftyp", re.DOTALL)
# Long enough not to occur by chance within audio.
_SIGNATURES = (
    re.compile(rb"fLaC[\x00\x80]\x00\x00\x22"),
    re.compile(rb"#!AMR(?:-WB)?\n"),
    re.compile(rb"\x1aE\xdf\xa3.{1,40}?\x42\x82.{1,8}?(?:webm|matroska)", re.DOTALL),
    re.compile(rb"0&\xb2u\x8ef\xcf\x11\xa6\xd9\x00\xaa\x00b\xcel"),  # WMA
    re.compile(rb"riff\.\x91\xcf\x11\xa5\xd6\(\xdb\x04\xc1\x00\x00"),  # W64
    re.compile(rb"caff\x00\x01\x00\x00desc"),
    re.compile(rb"\.snd\x00\x00.{6}\x00{3}[\x01-\x1b]\x00.{3}\x00{3}", re.DOTALL),  # AU
    re.compile(rb"NIST_1A\n +[0-9]+\n"),
    re.compile(rb"FLV\x01[\x04\x05]\x00{3}\x09\x00{4}"),
)
_STRAY_BYTES = 1024  # some programs leave a few after the audio
_OPEN_ENDED = b"\xff" * 4


def find(path: Path) -> list[Excerpt]:
    if not (size := path.stat().st_size):
        raise not_audio(path, "it is empty")
    found = []
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        for pieces in _members(data):
            found.append(Excerpt(path, pieces, whole=pieces == (range(size),)))
            if len(found) > MAX_MEMBERS:
                raise not_audio(path, f"it joins over {MAX_MEMBERS:,} recordings")
    return found


def _members(data: mmap.mmap) -> Iterator[tuple[Piece, ...]]:
    start = _after_tags(data, 0)
    if _SIZED.match(data, start):
        yield from _sized(data, start)
    elif _FRAME.match(data, start):
        yield _without_tags(data, start)
    elif _AU_WITHOUT_SIZE.match(data, start):
        yield range(start, start + 8), _OPEN_ENDED, range(start + 12, len(data))
    else:
        starts = sorted({start, *_starts(data, start)})
        yield from ((range(a, b),) for a, b in pairwise([*starts, len(data)]))


def _after_tags(data: mmap.mmap, at: int) -> int:
    while tag := _ID3.match(data, at):
        size = sum(byte << 7 * i for i, byte in enumerate(tag[0][:5:-1]))
        footer = 10 if tag[0][5] & 0x10 else 0
        if (end := tag.end() + size + footer) >= len(data):
            break
        at = end
    return at


def _starts(data: mmap.mmap, start: int) -> list[int]:
    if data[start : start + 4] == ogg.MAGIC:
        return ogg.chain_starts(data, start)
    if _BOX.match(data, start):
        return list(_movies(data, start))
    for signature in _SIGNATURES:
        if signature.match(data, start):
            return [found.start() for found in signature.finditer(data, start)]
    return []


def _movies(data: mmap.mmap, at: int) -> Iterator[int]:
    while at + 8 <= len(data):
        if _BOX.match(data, at):
            yield at
        if (size := int.from_bytes(data[at : at + 4])) == 1:
            size = int.from_bytes(data[at + 8 : at + 16])
        if size < 8:
            return
        at += size


def _without_tags(data: mmap.mmap, start: int) -> tuple[Piece, ...]:
    """Joined MP3 files stay one stream, as in a player. But a cover picture can pass for frames."""
    pieces, at = [], start
    while tag := _ID3.search(data, at):
        at = _after_tags(data, tag.start())
        if at > tag.start() and _FRAME.match(data, at):
            closing = 128 if data[tag.start() - 128 : tag.start() - 125] == b"TAG" else 0
            pieces.append(range(start, tag.start() - closing))
            start = at
        else:
            at = tag.end()
    return (*pieces, range(start, len(data)))


def _sized(data: mmap.mmap, start: int) -> Iterator[tuple[Piece, ...]]:
    """WAV and AIFF, whose header gives the size of the audio, unless the recorder failed to."""
    while True:
        order: Literal["big", "little"] = "little"
        if (kind := data[start : start + 4]) in (b"FORM", b"RIFX"):
            order = "big"
        first = _audio_start(data, start + 12, order)
        if first is None:
            yield (range(start, len(data)),)
            return
        size = int.from_bytes(data[first - 4 : first], order)
        if kind == b"RF64":
            size = int.from_bytes(data[start + 28 : start + 36], order)
        end = min(first + size, len(data))
        following = _SIZED.search(data, end)
        stop = following.start() if following else len(data)
        if _is_audio(data, end, stop, size, order):
            head = b"RIFF" if kind == b"RF64" else kind
            yield head + _OPEN_ENDED, range(start + 8, first - 4), _OPEN_ENDED, range(first, stop)
        else:
            yield (range(start, stop),)
        if not following:
            return
        start = stop


def _audio_start(data: mmap.mmap, at: int, order: Literal["big", "little"]) -> int | None:
    for _ in range(_MAX_CHUNKS):
        if at + 8 > len(data):
            break
        if data[at : at + 4] in (b"data", b"SSND"):
            return at + 8
        size = int.from_bytes(data[at + 4 : at + 8], order)
        at += 8 + size + size % 2
    return None


def _is_audio(
    data: mmap.mmap, end: int, stop: int, size: int, order: Literal["big", "little"]
) -> bool:
    """Whether what follows the stated end is more of the audio, and not a chunk, tag or padding."""
    if stop - end <= _STRAY_BYTES or _TAG.match(data, end):
        return False
    padding = _PADDING.match(data, end)
    # A chunk of odd size is padded, though not by every program, and some pad to a whole block.
    for at in (end, end + 1, padding.end() if padding else end):
        fits = at + 8 + int.from_bytes(data[at + 4 : at + 8], order) <= stop + 1
        if fits and _CHUNK.match(data, at):
            return False
    return size <= 8 or bool(re.compile(rb"[^\x00\x1a\xff]").search(data, end, stop))
