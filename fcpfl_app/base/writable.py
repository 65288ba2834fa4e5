"""Places that cannot be written: refused before the work starts, or explained afterwards."""

import errno
import os
import tempfile
from pathlib import Path

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import cache_root

_CURES = {
    errno.EACCES: "Correct its permissions, or those of its folder.",
    errno.EPERM: "Correct its permissions, or those of its folder.",
    errno.EROFS: "Choose a place that can be written.",
    errno.ENOSPC: "Free some space.",
    errno.EDQUOT: "Free some space.",
}


def check_writable(
    folder: Path, target: Path | None = None, cure: str = "Choose another place"
) -> None:
    """Try to make a file in `folder`, or where it would be made. It leaves nothing behind.

    Args:
        folder: A folder, which need not exist.
        target: What the message names, if not the folder.
        cure: The message's advice.

    Raises:
        InputError: No file can be made there.
    """
    whole = folder.absolute()
    nearest = next(place for place in (whole, *whole.parents) if os.path.lexists(place))
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        other = f", or get permission to write in {nearest}" * isinstance(error, PermissionError)
        raise InputError(
            f"{target or folder} cannot be written ({error.strerror}). {cure}{other}."
        ) from error


def check_new(folder: Path, kind: str = "folder") -> None:
    """Raises InputError if anything is there."""
    if os.path.lexists(folder):
        raise InputError(f"{folder} already exists. Choose a new {kind}.")


def check_free(out: Path, kind: str = "folder") -> None:
    """For an `--out` that is never overwritten."""
    check_writable(out.parent, out)
    check_new(out, kind)


def check_cache() -> None:
    """Raises InputError if the cache cannot be written."""
    check_writable(cache_root() / "arrays", cache_root(), "Set FCPFL_CACHE to another folder")


def explain(error: OSError) -> str:
    """The system's error as a sentence, with the cure if it has one."""
    if not error.strerror:
        return str(error)
    cause = f"{error.filename2 or error.filename or 'A file'} cannot be used ({error.strerror})."
    return f"{cause} {_CURES[error.errno]}" if error.errno in _CURES else cause
