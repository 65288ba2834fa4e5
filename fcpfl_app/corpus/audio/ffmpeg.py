"""What phones and browsers record, and compressed SPHERE, through ffmpeg."""

import json
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from fcpfl_app.base.values import Floats
from fcpfl_app.corpus.audio.source import BLOCK_SAMPLES, AudioError, Source

# MP4 and its kin, WebM, SPHERE, AMR, WMA, raw AAC, and WAV with an unusual codec.
_SIGNATURE = re.compile(
    rb"....ftyp|\x1aE\xdf\xa3|NIST_1A|#!AMR|0&\xb2u|\xff[\xf0\xf1\xf8\xf9]"
    rb"|RIFF....WAVEfmt ....(?![\x01\x03]\x00)..",
    re.DOTALL,
)
# A playlist posing as audio must not make ffmpeg open another file or an address.
_INPUT = (
    *("-v", "error", "-protocol_whitelist", "file"),
    *("-format_whitelist", "mov,matroska,nistsphere,amr,asf,aac,wav,mp3"),
)


def recognises(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(_SIGNATURE.match(file.read(24)))


def source(path: Path) -> Source:
    if not (shutil.which("ffmpeg") and shutil.which("ffprobe")):
        raise AudioError(
            "unreadable",
            f"{path} is in a format that needs ffmpeg, which is not on the PATH. "
            "Install it (apt install ffmpeg), or save the recording as WAV or FLAC.",
        )
    stat = path.stat()
    return _described(path.absolute(), stat.st_ctime_ns, stat.st_size)


@lru_cache(maxsize=256)  # many rows can be segments of one file
def _described(path: Path, changed: int, size: int) -> Source:
    wanted = "stream=sample_rate,channels,duration:format=format_name"
    command = ["ffprobe", *_INPUT, "-select_streams", "a:0", "-show_entries", wanted, "-of", "json"]
    done = subprocess.run([*command, f"file:{path}"], capture_output=True, stdin=subprocess.DEVNULL)
    if done.returncode:
        raise _damaged(path, done.stderr)
    found = json.loads(done.stdout)
    stream: dict[str, str] = next(iter(found["streams"]), {})
    rate, channels = int(stream.get("sample_rate", 0)), int(stream.get("channels", 0))
    if not (rate and channels):
        raise _damaged(path, b"it has no sound track")
    # Only MP4 has an exact length and an index to seek by.
    indexed = found["format"]["format_name"].startswith("mov") and "duration" in stream
    blocks = partial(_blocks, path, rate, channels, indexed)
    frames = round(float(stream["duration"]) * rate) if indexed else sum(map(len, blocks(0, None)))
    return Source(rate, frames, blocks)


def _blocks(
    path: Path, rate: int, channels: int, indexed: bool, first: int, count: int | None
) -> Iterator[Floats]:
    skipped = max(0, first // rate - 1) if indexed else 0  # the decoder needs a moment to settle
    first -= skipped * rate
    trim = f"atrim=start_sample={first}" + ("" if count is None else f":end_sample={first + count}")
    command = [
        *("ffmpeg", "-nostdin", "-xerror", *_INPUT, *(("-ss", str(skipped)) if skipped else ())),
        *("-i", f"file:{path}", "-map", "0:a:0", "-af", f"aresample={rate},{trim}"),
        *("-ac", str(channels), "-f", "f32le", "-"),
    ]
    # Not a pipe: nobody reads it meanwhile, so a flood of errors would block ffmpeg.
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors) as process,
    ):
        assert process.stdout is not None
        frame = 4 * channels
        while len(raw := process.stdout.read(BLOCK_SAMPLES // channels * frame)) >= frame:
            yield np.frombuffer(raw, "<f4", len(raw) // frame * channels).reshape(-1, channels)
        if process.wait():
            errors.seek(0)
            raise _damaged(path, errors.read(2000))


def _damaged(path: Path, said: bytes) -> AudioError:
    last = said.decode(errors="replace").strip().rpartition("\n")[2].rpartition(": ")[2]
    return AudioError(
        "corrupt", f"{path} is not readable audio ({last or 'ffmpeg failed'}). Export it again."
    )
