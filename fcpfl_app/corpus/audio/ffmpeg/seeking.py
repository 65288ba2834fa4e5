"""Getting to a mark, at a cost that does not grow with the file's length."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Literal, TypeAlias

import av

from fcpfl_app.corpus.audio.excerpt import Excerpt, Reader
from fcpfl_app.corpus.audio.ffmpeg.survey import Survey
from fcpfl_app.corpus.audio.ffmpeg.track import Track, opened

Way = Literal["byte", "cluster", "time", "from the start"]
# Numbered as in the survey. The last is None, for what the decoder still holds.
Packets: TypeAlias = Iterator[tuple[int, "av.Packet[av.AudioStream] | None"]]
_BY_TIME = {"asf", "avi", "caf", "mov", "mxf", "nut", "ogg", "rm"}
_CLUSTER = b"\x1fC\xb6u"  # Matroska's


class Lost(Exception):
    """The seek did not lead to the packets that the survey saw."""


def ways(found: Survey, mark: int | None) -> list[Way]:
    """The quickest first. Each is checked against the survey, and the last cannot go astray."""
    if mark is None:
        return ["from the start"]
    if found.format in _BY_TIME:
        return ["time", "from the start"]
    return ["cluster" if found.format == "matroska" else "byte", "time", "from the start"]


@contextmanager
def from_mark(
    excerpt: Excerpt, found: Survey, index: int | None, way: Way
) -> Iterator[tuple[Track, Packets]]:
    """A seek is rough, so it aims earlier and then looks for the mark's packet."""
    if index is None or way == "from the start":
        with opened(excerpt) as track:
            yield track, enumerate(chain(track.packets(), [None]))
        return
    mark, aim, skipped = found.marks[index], found.marks[max(0, index - 2)], 0
    position = int(aim["position"] if aim["position"] >= 0 else mark["position"])
    if way == "cluster":
        # A browser writes no index, and FFmpeg would then read all that comes before.
        first = _cluster_before(excerpt, int(found.marks[0]["position"]))
        skipped = _cluster_before(excerpt, position) - first
        excerpt = excerpt.without(first, first + skipped)
    with opened(excerpt) as track:
        try:
            if way == "byte":
                track.container.seek(position, unsupported_byte_offset=True)
            elif way == "time":
                track.container.seek(int(aim["time"]), stream=track.stream)
        except av.FFmpegError as error:
            raise Lost from error
        packets, wanted = track.packets(), int(mark["position"]) - skipped
        packet = next((p for p in packets if p.pos is not None and p.pos >= wanted), None)
        if packet is None or (packet.pos, zlib.crc32(packet)) != (wanted, mark["checksum"]):
            raise Lost
        yield track, enumerate(chain([packet], packets, [None]), int(mark["packet"]))


def _cluster_before(excerpt: Excerpt, position: int) -> int:
    with Reader(excerpt) as file:
        for reach in (2**16, 2**20, 2**25):
            start = file.seek(max(0, position - reach))
            if (at := file.read(max(0, position - start)).rfind(_CLUSTER)) >= 0:
                return start + at
    raise Lost
