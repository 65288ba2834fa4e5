"""A file's sound track, opened so that FFmpeg can reach nothing else."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import av
import numpy as np
from av.container import InputContainer

from fcpfl_app.base.values import Floats
from fcpfl_app.corpus.audio.excerpt import Excerpt, Reader
from fcpfl_app.corpus.audio.source import not_audio

# These name other files or addresses, or are scripts that make sound.
_INDIRECT = {"concat", "dash", "hls", "imf", "lavfi", "rtp", "rtsp", "sap", "sbg", "sdp", "vobsub"}
# Samples without a header, at a rate that FFmpeg would make up.
_HEADERLESS = {"s8", "u8", "s16le", "s16be", "u16le", "u16be"}
_OPTIONS = {
    # FFmpeg is handed an open file, so it needs no protocol, not even "file".
    "protocol_whitelist": "none",
    "format_whitelist": ",".join(sorted(av.formats_available - _INDIRECT - _HEADERLESS)),
}
_TELEPHONE = {".al": "alaw", ".alaw": "alaw", ".ul": "mulaw", ".ulaw": "mulaw", ".mulaw": "mulaw"}
_TYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}


@dataclass(frozen=True)
class Track:
    container: InputContainer
    stream: av.AudioStream

    @property
    def format(self) -> str:
        return self.container.format.name.partition(",")[0]

    def packets(self, *, of_all_tracks: bool = False) -> Iterator["av.Packet[Any]"]:
        """Up to the end, or to where the file is too broken to go on, as a player does."""
        wanted = list(self.container.streams) if of_all_tracks else [self.stream]
        # PyAV raises IndexError at the end of a file in which a further stream has turned up.
        with suppress(av.InvalidDataError, IndexError):
            yield from (packet for packet in self.container.demux(*wanted) if packet.size)

    def decode(self, packet: "av.Packet[av.AudioStream] | None") -> list[av.AudioFrame] | None:
        """None if the packet is damaged. No packet asks for what the decoder still holds."""
        try:
            return self.stream.codec_context.decode(packet)
        except av.FFmpegError:
            return None


@contextmanager
def opened(excerpt: Excerpt, *, seekable: bool = True) -> Iterator[Track]:
    """Raises AudioError if it has no sound that can be decoded, and also for any later error."""
    raw = _TELEPHONE.get(excerpt.path.suffix.lower())
    if raw and excerpt.head(4) in (b"RIFF", b".snd"):
        raw = None
    options = _OPTIONS | ({"sample_rate": "8000"} if raw else {})
    try:
        with (
            Reader(excerpt, seekable=seekable) as file,
            av.open(file, "r", raw, container_options=options, metadata_errors="ignore") as found,
        ):
            streams = [stream for stream in found.streams.audio if stream.codec_context]
            if not streams:
                raise not_audio(excerpt.path, "it has no sound track that can be decoded")
            # The one that a player would choose.
            stream = max(streams, key=lambda s: av.stream.Disposition.default in s.disposition)
            stream.codec_context.thread_count = 1
            if stream.codec_context.name == "flac":
                stream.codec_context.options = {"err_detect": "crccheck+explode"}
            yield Track(found, stream)
    except av.FFmpegError as error:
        raise not_audio(excerpt.path, str(error.strerror)) from error


def samples(frame: av.AudioFrame) -> Floats:
    """As frames by channels, from -1 to 1."""
    channels, kind = frame.layout.nb_channels, np.dtype(_TYPES[frame.format.packed.name])
    buffers = [memoryview(plane) for plane in frame.planes[:channels]]
    if frame.format.is_planar:
        planes = [np.frombuffer(buffer, kind, frame.samples) for buffer in buffers]
        block = planes[0][:, None] if channels == 1 else np.stack(planes, axis=1)
    else:
        block = np.frombuffer(buffers[0], kind, frame.samples * channels).reshape(-1, channels)
    floats: Floats = block.astype(np.float32)
    if kind.kind != "f":
        floats /= 2 ** (8 * kind.itemsize - 1)
    return floats - 1 if kind.kind == "u" else floats
