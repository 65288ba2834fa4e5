"""Text files in whatever encoding they were saved."""

from pathlib import Path

import charset_normalizer

from fcpfl_app.base.errors import InputError

MAX_BYTES = 256_000_000
_WESTERN = "cp1252"


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            if path.stat().st_size > MAX_BYTES:
                raise InputError(
                    f"{path} is over the limit of {MAX_BYTES // 10**6} MB. "
                    "Check that it is the right file, or divide it."
                )
            return file.read()
    except FileNotFoundError as error:
        raise InputError(f"{path} does not exist. Correct the path.") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Correct the path.") from error


def decode(raw: bytes, path: Path) -> tuple[str, str]:
    """The text, and the encoding's name if it had to be guessed."""
    text = raw.decode("utf-8-sig", "surrogateescape")
    if 4 * raw.count(0) <= len(raw):  # UTF-16 without a mark can be valid UTF-8
        try:
            return raw.decode("utf-8-sig"), ""
        except UnicodeDecodeError as error:
            valid = len(text.encode("utf-8", "ignore").decode())
            if valid - len(text.encode("ascii", "ignore")) >= len(text) - valid:
                line = error.object.count(b"\n", 0, error.start) + 1
                raise InputError(
                    f"{path}, line {line}: not UTF-8, though the rest of the file is. "
                    "Type that line again, and save the file as UTF-8."
                ) from error
    matches = charset_normalizer.from_bytes(raw)
    best = matches.best()
    if best is None:
        raise InputError(f"{path} is not text in a known encoding. Save it as UTF-8.")
    if best.encoding.startswith("utf"):
        return str(best).lstrip("\ufeff"), ""
    # A few accents fit many code pages equally well, and this is the one that Excel writes most.
    if any(_WESTERN in m.could_be_from_charset and m.chaos <= best.chaos + 0.02 for m in matches):
        return raw.decode(_WESTERN), _WESTERN
    return str(best), best.encoding


def split_lines(text: str) -> list[str]:
    """Unlike str.splitlines, this does not break at stray control characters."""
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def read_lines(path: Path) -> list[str]:
    return split_lines(decode(read_bytes(path), path)[0])
