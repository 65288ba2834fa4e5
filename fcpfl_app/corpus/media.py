"""Telling a recording from other files without decoding it."""

import os
import re
from pathlib import Path

# In the order of preference: lossless, compressed, and then video.
SUFFIXES = tuple(
    f".{name}"
    for name in (
        *("wav", "flac", "sph", "wave", "bwf", "rf64", "w64", "aiff", "aif", "aifc", "caf"),
        *("au", "snd", "nist", "wv1", "wv2", "nsp", "shn", "wv", "ape", "tta", "tak", "sox"),
        *("ircam", "sf", "voc", "htk", "paf", "avr", "mp3", "ogg", "opus", "m4a", "oga", "spx"),
        *("m4b", "m4r", "aac", "adts", "wma", "weba", "mka", "mp2", "mpa", "mpga", "ac3", "eac3"),
        *("dts", "mpc", "ra", "oma", "amr", "awb", "3ga", "dss", "qcp", "gsm", "g722", "g729"),
        *("vox", "ul", "ulaw", "mulaw", "al", "alaw", "sln", "mp4", "mov", "qt", "m4v", "webm"),
        *("mkv", "3gp", "3gpp", "3g2", "avi", "wmv", "asf", "mpg", "mpeg", "vob", "mod", "mts"),
        *("m2ts", "m2t", "ts", "mxf", "dv", "flv", "f4v", "ogv", "rm", "nut"),
    )
)
_SIGNATURE = re.compile(
    rb"R(IFF|IFX|F64)....(WAVE|AVI )|FORM....AIF|fLaC|OggS|ID3[\x02-\x04]|NIST_1A|\.snd|caff\x00"
    rb"|#!AMR|\x1aE\xdf\xa3|0&\xb2u|....ftyp(?!hei|avif|mif1)",
    re.DOTALL,
)


def is_recording(path: Path) -> bool:
    """By its extension, or else by how it begins."""
    if path.suffix.lower() in SUFFIXES:
        return True
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        return bool(_SIGNATURE.match(file.read(12)))


def rank(path: Path) -> int:
    """The lowest is the best of one recording's versions."""
    suffix = path.suffix.lower()
    return SUFFIXES.index(suffix) if suffix in SUFFIXES else len(SUFFIXES)
