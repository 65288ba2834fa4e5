"""Decoding with FFmpeg's libraries, which PyAV brings along."""

from functools import partial

from fcpfl_app.corpus.audio.excerpt import Excerpt
from fcpfl_app.corpus.audio.ffmpeg.reading import blocks
from fcpfl_app.corpus.audio.ffmpeg.survey import survey
from fcpfl_app.corpus.audio.ffmpeg.track import opened
from fcpfl_app.corpus.audio.source import AudioError, Source, Stretch


def source(excerpt: Excerpt) -> Source:
    """It decodes the whole track once. Raises AudioError if it cannot."""
    found = survey(excerpt)
    stretches = tuple(
        Stretch(run.rate, run.channels, run.frames, partial(blocks, excerpt, found, number))
        for number, run in enumerate(found.runs)
    )
    return Source(stretches, found.lacking, found.tracks)


def ends_at(excerpt: Excerpt, frames: int) -> bool:
    """Whether a FLAC stream ends where its header says, going by its last packets."""
    try:
        with opened(excerpt) as track:
            track.container.seek(max(0, excerpt.size - 2**16), unsupported_byte_offset=True)
            ends = [(packet.pts or 0) + (packet.duration or 0) for packet in track.packets()]
    except AudioError:
        return False  # `source` meets the same error, and reports it
    return max(ends, default=0) == frames
