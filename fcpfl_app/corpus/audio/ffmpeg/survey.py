"""One pass over a sound track, to learn its true length and where each second of it lies.

No header can be trusted for either. The marks that this leaves let any part be decoded later
without all that comes before it.
"""

import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field

import av
import numpy as np
from numpy.typing import NDArray

from fcpfl_app.corpus.audio.excerpt import Excerpt
from fcpfl_app.corpus.audio.ffmpeg.track import Track, opened
from fcpfl_app.corpus.audio.source import RATES, AudioError, not_audio

MARK = np.dtype(
    [
        ("packet", "i8"),  # its number in the track
        ("position", "i8"),  # its place in the file, or -1 if that does not tell it from others
        ("checksum", "i8"),
        ("time", "i8"),  # its timestamp
        ("run", "i8"),
        ("frame", "i8"),  # where in the run its sound belongs
        ("frames", "i8"),  # how many are decoded from here to the next mark
    ]
)
# In other formats, timestamps are only FFmpeg's own count.
_TIMED = {"asf", "avi", "flv", "matroska", "mov", "mpeg", "mpegts", "mxf", "nut", "ogg", "rm"}
_FROM_ZERO = {"matroska", "mov"}  # a player's clock starts at 0, whenever their tracks do
_BROADCAST = {"mpeg", "mpegts"}  # their clock may jump
_STATING = {"ape", "asf", "avi", "flac", "flv", "matroska", "mp3", "tta", "wav", "wv"}  # a length
_PLAYED = ("audio", "video", "subtitle")  # the stated length is that of the longest
_MARK_SECONDS = 1.0
_JITTER_SECONDS = 0.1  # as in FFmpeg's own resampler. Recorders stamp packets by a wall clock.
_ROUNDING_SECONDS = 0.04  # of a start. FFmpeg stamps the first frame of Vorbis a block late.
_JUMP_SECONDS = 10.0
_MAX_GAP_SECONDS = 6 * 3600
_MAX_RUNS = 10_000
_LENGTH_TAG, _MP3_HEAD_BYTES = re.compile(rb"Xing|Info|VBRI"), 2**14


@dataclass
class Run:
    """Sound of one rate and one number of channels."""

    rate: int
    channels: int
    frames: int = 0
    damage: list[tuple[int, float]] = field(default_factory=list)  # a frame, and the seconds lost


@dataclass(frozen=True)
class Survey:
    runs: list[Run]
    marks: NDArray[np.void]
    lacking: float
    tracks: int
    format: str


def survey(excerpt: Excerpt) -> Survey:
    with opened(excerpt) as track:
        walk = _Walk(excerpt, track)
        for packet in walk.packets():
            walk.add(packet)
        walk.add(None)
        if not walk.runs:
            raise AudioError(
                "corrupt", f"{excerpt.path} holds no audio that can be decoded. Export it again."
            )
        marks = np.array(list(map(tuple, walk.marks)), MARK)
        tracks = sum(bool(stream.codec_context) for stream in track.container.streams.audio)
        return Survey(walk.runs, marks, walk.lacking(), tracks, track.format)


class _Walk:
    def __init__(self, excerpt: Excerpt, track: Track) -> None:
        self.runs: list[Run] = []
        self.marks: list[list[int]] = []
        self._excerpt, self._track = excerpt, track
        self._timed, self._tick = track.format in _TIMED, float(track.stream.time_base or 0)
        start = (track.container.start_time or 0) / av.time_base
        from_zero = track.format in _FROM_ZERO and 0 < start < _JUMP_SECONDS
        self._start = 0.0 if from_zero else start
        self._clock = self._start  # the timestamp, in seconds, at which this run begins
        self._stamp: float | None = None  # of the last frame that had one
        self._others_end = 0.0  # of the picture, and of any other track
        self._number, self._position, self._bytes, self._unread = -1, -1, 0, 0
        self._due = True

    def packets(self) -> Iterator["av.Packet[av.AudioStream]"]:
        """Until the file ends or breaks. What is then lacking shows against its header."""
        for packet in self._track.packets(of_all_tracks=True):
            if packet.stream.index == self._track.stream.index:
                yield packet
            elif packet.pts is not None and packet.stream.type in _PLAYED:
                end = float((packet.pts + (packet.duration or 0)) * packet.time_base)
                self._others_end = max(self._others_end, end - self._start)

    def add(self, packet: "av.Packet[av.AudioStream] | None") -> None:
        self._number += 1
        position = -1 if packet is None or packet.pos is None else packet.pos
        distinct, self._position = position > self._position, max(position, self._position)
        frames = self._track.decode(packet)
        if frames is None:
            self._unread += packet.size if packet is not None else 0
        if not frames:
            return
        moved = self._place(frames[0])
        run = self.runs[-1]
        spaced = distinct or position < 0
        if moved or self._due or (spaced and self.marks[-1][-1] >= _MARK_SECONDS * run.rate):
            known = packet is not None and distinct
            self.marks.append(
                [
                    *(self._number, position if known else -1),
                    zlib.crc32(packet) if packet is not None else 0,
                    (packet.dts or packet.pts or 0) if packet is not None else 0,
                    *(len(self.runs) - 1, run.frames, 0),
                ]
            )
        count = sum(f.samples for f in frames if form(f) == (run.rate, run.channels))
        run.frames += count
        self.marks[-1][-1] += count
        if packet is not None:
            self._bytes += packet.size
            # After a seek, FFmpeg no longer knows which padding to drop. The next mark does.
            self._due = packet.has_sidedata("skip_samples")

    def _place(self, frame: av.AudioFrame) -> bool:
        """Move to where the frame belongs, and say whether that is not straight after the last."""
        rate, channels = form(frame)
        begins = not self.runs or (rate, channels) != (self.runs[-1].rate, self.runs[-1].channels)
        if begins:
            if not RATES[0] <= rate <= RATES[1] or len(self.runs) == _MAX_RUNS:
                raise not_audio(self._excerpt.path, "its sample rate makes no sense")
            self._clock += self.runs[-1].frames / self.runs[-1].rate if self.runs else 0
            self.runs.append(Run(rate, channels))
        run = self.runs[-1]
        if self._unread and self._bytes:  # before any sound, it is only an unknown tag
            run.damage.append((run.frames, self._unread / self._bytes * self._seconds))
        self._unread = 0
        if not self._timed or frame.pts is None:
            return begins
        stamp, before = frame.pts * self._tick, self._stamp
        self._stamp, late = stamp, stamp - self._clock - run.frames / rate
        if before is None:
            late = late if late > _ROUNDING_SECONDS else 0.0
        elif abs(late) <= _JITTER_SECONDS:
            return begins
        elif stamp <= before or (late > _JUMP_SECONDS and self._track.format in _BROADCAST):
            self._clock += late  # a joined stream, with a clock of its own
            return begins
        if late > _MAX_GAP_SECONDS:
            raise not_audio(self._excerpt.path, f"its times jump by {late / 3600:.0f} hours")
        # A frame that comes early overlaps the last mark's sound, but never what lies before that.
        earliest = 0 if begins else self.marks[-1][-2]
        run.frames = max(earliest, run.frames + round(late * rate))
        return True

    @property
    def _seconds(self) -> float:
        return sum(run.frames / run.rate for run in self.runs)

    def lacking(self) -> float:
        """The seconds that the header promises beyond what was found."""
        track, held = self._track, self._seconds
        if track.format == "mov":
            end = ((track.stream.start_time or 0) + (track.stream.duration or 0)) * self._tick
            return max(0.0, end - self._start - held)
        stated = _stated_seconds(self._excerpt, track.format) if track.format in _STATING else 0.0
        if track.format == "matroska":  # it states where the longest track ends
            stated -= self._start
        return max(0.0, stated - max(held, self._others_end))


def form(frame: av.AudioFrame) -> tuple[int, int]:
    return frame.sample_rate, frame.layout.nb_channels


def _stated_seconds(excerpt: Excerpt, kind: str) -> float:
    """From a file that can seek, FFmpeg would guess a length by its size. So this one cannot."""
    # But it believes an MP3's length tag only in a file that it knows to be no longer than that.
    tagged = kind == "mp3" and bool(_LENGTH_TAG.search(excerpt.head(64)))
    shown = excerpt.without(_MP3_HEAD_BYTES, excerpt.size) if tagged else excerpt
    with opened(shown, seekable=tagged) as track:
        seconds = (track.container.duration or 0) / av.time_base
        if kind == "asf":  # each track is given the file's length, to which FFmpeg adds its start
            seconds = float((track.stream.duration or 0) * (track.stream.time_base or 0))
    return seconds if seconds < _MAX_GAP_SECONDS else 0.0  # "unknown" is written as a huge number
