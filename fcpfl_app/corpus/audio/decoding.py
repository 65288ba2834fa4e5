"""Opening a recording: each of its members with libsndfile where that is right, or else FFmpeg."""

import os
import re
from functools import lru_cache
from pathlib import Path

from fcpfl_app.corpus.audio import members, sndfile
from fcpfl_app.corpus.audio.excerpt import Excerpt
from fcpfl_app.corpus.audio.source import RATES, AudioError, Source, not_audio
from fcpfl_app.corpus.manifest import paths

_PLAYLIST = re.compile(
    rb"(\xef\xbb\xbf)?\s*(#EXTM3U|ffconcat|\[playlist\]|v=0\s|[a-z]+://|<\?xml.*?<(MPD|playlist))",
    re.IGNORECASE | re.DOTALL,
)


def source(path: Path) -> Source:
    check_present(path)
    stat = path.stat()
    return _source(path, stat.st_dev, stat.st_ino, stat.st_ctime_ns, stat.st_size)


def check_present(path: Path) -> None:
    if not paths.is_file(path):
        if paths.is_url(path):
            raise AudioError(
                "missing",
                f"{path} is a URL, and only local files are read. Download it, and give its path.",
            )
        cure = "Correct the path."
        if paths.names_a_drive(path):
            cure = "The path is another computer's. Make it relative to the manifest's folder."
        raise AudioError("missing", f"{path} does not exist. {cure}")
    if not os.access(path, os.R_OK):
        raise AudioError("unreadable", f"{path} may not be read. Change its permissions.")


@lru_cache(maxsize=4096)  # many rows can be parts of one file, and training takes them in any order
def _source(path: Path, *state: int) -> Source:
    try:
        found = [_member(excerpt) for excerpt in members.find(path)]
    except OSError as error:
        raise AudioError(
            "unreadable", f"{path} cannot be read ({error.strerror}). Copy it to a local disk."
        ) from error
    stretches = tuple(stretch for each in found for stretch in each.stretches if stretch.frames)
    if not stretches:
        raise AudioError("corrupt", f"{path} holds no audio. Replace it or leave it out.")
    if not all(RATES[0] <= stretch.rate <= RATES[1] for stretch in stretches):
        raise not_audio(path, "its sample rate makes no sense")
    lacking, tracks = sum(each.lacking for each in found), max(each.tracks for each in found)
    return Source(stretches, lacking, tracks, all(each.as_cached for each in found))


def _member(excerpt: Excerpt) -> Source:
    if found := sndfile.source(excerpt):
        return found
    if _PLAYLIST.match(excerpt.head(512)):
        raise AudioError(
            "corrupt",
            f"{excerpt.path} is a playlist, which is not readable audio and is never followed. "
            "Give the recording's own path.",
        )
    from fcpfl_app.corpus.audio import ffmpeg  # slow to import

    try:
        return ffmpeg.source(excerpt)
    except AudioError:
        if found := sndfile.source(excerpt, last_resort=True):
            return found
        raise
