"""What the pages of an Ogg file show without decoding: its chain, and whether time runs evenly."""

import io
import mmap
import re
import struct

from fcpfl_app.corpus.audio.excerpt import Excerpt, Reader

MAGIC = b"OggS"
_PAGE = struct.Struct("<4sxBqI8xB")  # magic, flags, time at its end, stream, number of segments
_FIRST_PAGE = re.compile(rb"OggS\x00\x02\x00{8}....\x00{4}....(.)", re.DOTALL)
_CONTINUED = 1
# In samples at 48 kHz, by the top five bits of a packet's first byte (RFC 6716, section 3.1).
_OPUS_FRAMES = (*(480, 960, 1920, 2880) * 3, *(480, 960) * 2, *(120, 240, 480, 960) * 4)


def chain_starts(data: mmap.mmap, start: int) -> list[int]:
    """A first page that directly follows another begins a parallel stream, such as a video's."""
    starts, end = [], -1
    for page in _FIRST_PAGE.finditer(data, start):
        if page.start() != end:
            starts.append(page.start())
        segments = data[page.end() : page.end() + page[1][0]]
        end = page.end() + len(segments) + sum(segments)
    return starts


def is_even_opus(excerpt: Excerpt) -> bool:
    """Whether it is one Opus stream whose times are the sum of its packets, so has no gap."""
    streams, total, begun, packets = set(), 0, 0, 0  # the first two packets are headers
    with io.BufferedReader(Reader(excerpt), 2**16) as file:
        while len(header := file.read(_PAGE.size)) == _PAGE.size:
            magic, flags, time, stream, count = _PAGE.unpack(header)
            segments = file.read(count)
            body = file.read(sum(segments))
            streams.add(stream)
            if magic != MAGIC or len(streams) > 1:
                return False
            at, fresh = 0, not flags & _CONTINUED
            for size in segments:
                if fresh:
                    packets += 1
                    begun = _opus_samples(body[at : at + min(size, 2)]) if packets > 2 else 0
                if fresh := size < 255:
                    total += begun
                at += size
            if time > total:
                return False
    return True


def _opus_samples(head: bytes) -> int:
    if not head:
        return 0
    frames = (1, 2, 2, head[-1] & 0x3F)[head[0] & 3]
    return frames * _OPUS_FRAMES[head[0] >> 3]
