"""What a line of Kaldi's wav.scp says, without running it."""

import re
from typing import NamedTuple

_FILE = r"(?P<path>[^\s|;&<>$`'\"*?-][^\s|;&<>$`'\"*?]*)"
# Each only decodes a file, and perhaps takes one of its channels.
_COMMANDS = tuple(
    re.compile(rf"(?:\S*/)?{command} ?\|")
    for command in (
        rf"sph2pipe(?: -f (?:wav|rif)| -p| -c (?P<channel>[12]))* {_FILE}",
        rf"flac(?: -[cds]{{1,3}}| --decode| --stdout| --silent)+ {_FILE}",
        rf"sox {_FILE}(?: -t wav| -r [0-9]+k?| -b 16)+ - remix (?P<channel>[1-9][0-9]?)",
    )
)


class Audio(NamedTuple):
    path: str
    channel: int | None = None  # counted from 1
    piped: bool = False


def parse(value: str) -> Audio | None:
    """None for an archive, or for a command that could do more than decode."""
    if "|" not in value:
        return None if re.search(r"\.ark(:\d+)?$", value) else Audio(value)
    for command in _COMMANDS:
        if found := command.fullmatch(" ".join(value.split())):
            channel = found.groupdict().get("channel")
            return Audio(found["path"], int(channel) if channel else None, piped=True)
    return None
