"""The node's own key, and the other hospitals' keys that it has pinned."""

import re
from collections.abc import Sequence
from pathlib import Path

from cryptography.hazmat.primitives.serialization import load_ssh_private_key
from pydantic import ValidationError

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import read_versioned, write_versioned
from fcpfl_app.base.values import Value
from fcpfl_app.privacy import masks

FILE, _FORMAT = "peers.json", 1


class _Peers(Value):
    fingerprints: dict[str, str]


def read_identity(path: Path) -> masks.Identity:
    try:
        key = load_ssh_private_key(path.read_bytes(), None)
        if not isinstance(key, masks.Identity):
            raise ValueError("it is of another kind")
    except FileNotFoundError as error:
        raise InputError(f"{path} is missing. Make it with fcpfl deploy keygen.") from error
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is not a node's key ({error}). Restore it.") from error
    return key


def read_peers(folder: Path) -> dict[str, str]:
    """Each pinned hospital's fingerprint, by name."""
    if not (path := folder / FILE).exists():
        return {}
    try:
        return _Peers.model_validate(read_versioned(path, _FORMAT)).fingerprints
    except ValidationError as error:
        raise InputError(f"{path} is damaged. Delete it, and pin the keys again.") from error


def pin(folder: Path, site: str, own: str, entries: Sequence[str]) -> dict[str, str]:
    """Replace the list. It may have the site's `own` fingerprint too, so that all use one line."""
    found: dict[str, str] = {}
    for entry in entries:
        name, _, given = (text.strip() for text in entry.rpartition("="))
        digits = re.sub(r"[\s:-]", "", given).lower()
        if not name or not re.fullmatch(r"[0-9a-f]{32}", digits):
            raise InputError(
                f"{entry!r} is not a name and a fingerprint of 32 digits and letters. Write each "
                "as 'south=1a2b 3c4d ...', with the quotation marks."
            )
        fingerprint = bytes.fromhex(digits).hex(" ", 2)
        if (name == site) != (fingerprint == own):
            raise InputError(
                f"{entry!r} is wrong: this hospital is {site!r}, and its key is {own}."
            )
        if name in found or fingerprint in found.values():
            raise InputError(f"{entry!r} repeats a name or a key. Give each hospital once.")
        found[name] = fingerprint
    others = {name: fingerprint for name, fingerprint in found.items() if name != site}
    if not others:
        raise InputError("Give at least one other hospital's name and fingerprint.")
    write_versioned(folder / FILE, _FORMAT, {"fingerprints": others})
    return others
