"""Text files in whatever encoding they were saved."""

from pathlib import Path

import chardet

from fcpfl_app.base.errors import InputError

MAX_BYTES = 256_000_000
# Each rare code page that is added here costs misread Windows-1252 files, cp850 and cp1257 most.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig"),
    *("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp874"),
    *("cp932", "euc-jp", "gb18030", "big5", "cp949"),
    *("iso8859-2", "iso8859-5", "iso8859-7", "koi8-r", "cp866", "mac-roman", "mac-cyrillic"),
)
# CHAT's marks for underlining and times, and DOS's end of file, make chardet say "binary".
_MARKS_AS_TABS = bytes.maketrans(b"\x01\x02\x15\x1a", b"\t" * 4)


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
    """Turn a file's bytes into text.

    Args:
        raw: The file's content.
        path: The file, for the error message.

    Returns:
        The text, and the name of the legacy code page that was guessed, or else "".

    Raises:
        InputError: The bytes are not text.
    """
    encoding = chardet.detect(
        raw.translate(_MARKS_AS_TABS),
        max_bytes=MAX_BYTES,
        include_encodings=_ENCODINGS,
        compat_names=False,
    )["encoding"]
    problem = InputError(f"{path} is not text in a known encoding. Save it as UTF-8.")
    if encoding is None:
        raise problem
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        raise problem from error
    return text, "" if encoding.startswith("utf") or raw.isascii() else encoding


def split_lines(text: str) -> list[str]:
    """Unlike str.splitlines, this does not break at stray control characters."""
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def read_lines(path: Path) -> list[str]:
    return split_lines(decode(read_bytes(path), path)[0])
