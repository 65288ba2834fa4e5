"""Any part of a surveyed track, decoded from a mark shortly before it."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import chain

import numpy as np

from fcpfl_app.base.values import Floats
from fcpfl_app.corpus.audio.excerpt import Excerpt
from fcpfl_app.corpus.audio.ffmpeg import seeking
from fcpfl_app.corpus.audio.ffmpeg.survey import Survey, form
from fcpfl_app.corpus.audio.ffmpeg.track import Track, samples
from fcpfl_app.corpus.audio.source import BLOCK_SAMPLES, AudioError

_LEAD_SECONDS = 0.5  # a packet leans on those before it, so the decoder needs a moment to settle
_DAMAGE_SECONDS = 0.1  # the seam between two files costs a frame, which is less than a word


def blocks(excerpt: Excerpt, found: Survey, run: int, first: int, count: int) -> Iterator[Floats]:
    """With silence in the gaps."""
    own, at, end = found.runs[run], first, first + count
    damage = [(frame, lost) for frame, lost in own.damage if first < frame <= end]
    if sum(lost for _, lost in damage) > _DAMAGE_SECONDS:
        before = sum(other.frames / other.rate for other in found.runs[:run])
        raise AudioError(
            "corrupt",
            f"{excerpt.path} is damaged at {before + damage[0][0] / own.rate:.2f} s. "
            "Copy it again, or leave that part out.",
        )
    step = BLOCK_SAMPLES // own.channels
    nothing = np.zeros((0, own.channels), np.float32)
    for start, block in chain(_sound(excerpt, found, run, first, end), [(end, nothing)]):
        while at < min(start, end):
            silence = np.zeros((min(min(start, end) - at, step), own.channels), np.float32)
            at += len(silence)
            yield silence
        if len(wanted := block[at - start : max(0, end - start)]):
            at += len(wanted)
            yield wanted


def _sound(
    excerpt: Excerpt, found: Survey, run: int, first: int, end: int
) -> Iterator[tuple[int, Floats]]:
    """The sound of each mark that reaches into the part, with its first frame."""
    marks = found.marks

    def last_by(frame: int) -> int:
        return bisect_right(marks, (run, frame), key=lambda m: (m["run"], m["frame"])) - 1

    index, last = max(last_by(first), last_by(-1) + 1), last_by(end - 1)
    if index > last:  # the part lies before a late start
        return
    lead = _lead(found, index)
    for way in seeking.ways(found, lead):
        try:
            with seeking.from_mark(excerpt, found, lead, way) as (track, packets):
                for block in _decoded(track, found, packets, index):
                    yield int(marks[index]["frame"]), block
                    if (index := index + 1) > last:
                        return
        except seeking.Lost:
            continue
    raise AudioError("corrupt", f"{excerpt.path} changed while it was read. Try again.")


def _lead(found: Survey, index: int) -> int | None:
    """The mark to decode from, or None for the track's start."""
    seconds = 0.0
    for lead in range(index - 1, 0, -1):
        mark = found.marks[lead]
        seconds += mark["frames"] / found.runs[mark["run"]].rate
        if seconds >= _LEAD_SECONDS and mark["position"] >= 0:
            return lead
    return None


def _decoded(track: Track, found: Survey, packets: seeking.Packets, index: int) -> Iterator[Floats]:
    """The sound of each mark from `index` on, once it is known to be what the survey decoded."""
    marks, run = found.marks, found.runs[found.marks[index]["run"]]
    first, wanted, count = int(marks[index]["packet"]), int(marks[index]["frames"]), 0
    held: list[Floats] = []
    for number, packet in packets:
        frames = track.decode(packet)
        if number < first:
            continue
        if not held and (number > first or not frames):
            raise seeking.Lost
        for frame in frames or ():
            if form(frame) == (run.rate, run.channels):
                held.append(samples(frame))
                count += frame.samples
        if count >= wanted:
            yield np.concatenate(held)[:wanted]
            index += 1
            first, wanted = int(marks[index]["packet"]), int(marks[index]["frames"])
            if number >= first:
                raise seeking.Lost
            held, count = [], 0
    raise seeking.Lost
