"""Seeds that depend on what is being done, never on the order of events."""

import hashlib
import json


def derive(*parts: int | str) -> int:
    """A 32-bit seed that is the same in every process for the same parts."""
    return int.from_bytes(hashlib.sha256(json.dumps(parts).encode()).digest()[:4], "big")
