"""Speaker ids that may be one person's, such as P01 and p1."""

import re
from collections.abc import Sequence

from fcpfl_app.corpus.manifest import Row

_SPACES_AND_LEADING_ZEROS = re.compile(r" |(?<!\d)0+(?=\d)")


def similar_ids(rows: Sequence[Row]) -> dict[str, str]:
    """Group the ids that differ only in case, spaces or leading zeros.

    An id that any of its rows marks as `different_person` is similar to no other.

    Args:
        rows: A manifest's rows.

    Returns:
        Each speaker id, with the first id of its group, which may be itself.
    """
    different = {row.speaker for row in rows if row.different_person}
    first: dict[str, str] = {}
    return {
        speaker: speaker if speaker in different else first.setdefault(plain_id(speaker), speaker)
        for speaker in dict.fromkeys(row.speaker for row in rows)
    }


def plain_id(speaker: str) -> str:
    return _SPACES_AND_LEADING_ZEROS.sub("", speaker.lower())
