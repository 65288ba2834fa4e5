"""The audit log: one line for each reply, only ever appended, and chained by hashes."""

import hashlib
import json
import os
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import ValidationError

from fcpfl_app import __version__
from fcpfl_app.base.code import code_hash
from fcpfl_app.base.errors import InputError
from fcpfl_app.base.values import Value
from fcpfl_app.protocol.messages import Body, Envelope, Failure, Reply, Request
from fcpfl_app.site.policy import Policy

FILE, FORMAT = "audit.jsonl", 2
WITHDRAWAL = "Withdrawal"  # in place of a request, for a line that records no message
_TAIL = 1 << 16  # longer than any line


class Entry(Value):
    format: int = FORMAT
    time: str
    site: str
    run_id: str  # Flower's
    run: str  # the folder of the site's copy; empty for a greeting
    task: str
    asked: str
    sent: str
    fields: list[str]
    error: str | None
    models: int  # how many parts
    numbers: int  # in the parts
    bytes: int
    min_speakers: int
    previous: str  # the hash of the line before
    # Format 1 lacks these.
    version: str = ""  # of the code that answered
    code: str = ""  # its hash
    installed: bool = False  # or else Flower's own node ran the coordinator's copy


def _hash(line: bytes) -> str:
    return hashlib.sha256(line.rstrip(b"\n")).hexdigest()


def record(
    policy: Policy,
    run_id: int,
    asked: Body | None,
    reply: Envelope[Reply],
    size: int,
    *,
    installed: bool = False,
) -> None:
    body = reply.body
    _append(
        policy,
        run_id=str(run_id),
        run=asked.run[:200] if isinstance(asked, Request) else "",
        task=(asked.task or "") if isinstance(asked, Request) else "",
        asked=asked.wire_name if asked else "Unreadable",
        sent=body.wire_name,
        fields=[name for name, value in body if value is not None],
        error=body.code if isinstance(body, Failure) else None,
        models=len(reply.parts),
        numbers=sum(array.size for model in reply.parts.values() for array in model.values()),
        bytes=size,
        installed=installed,
    )


def record_withdrawal(policy: Policy) -> None:
    """The act and its time, and nothing about the person."""
    blank = dict.fromkeys(("run_id", "run", "task", "sent"), "")
    nothing = dict.fromkeys(("models", "numbers", "bytes"), 0)
    _append(policy, asked=WITHDRAWAL, fields=[], error=None, installed=True, **blank, **nothing)


def _append(policy: Policy, **what: Any) -> None:
    path = policy.records / FILE
    policy.records.mkdir(parents=True, exist_ok=True, mode=0o700)
    with FileLock(path.with_suffix(".lock")), path.open("a+b") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL))
        tail = file.read()
        entry = Entry(
            time=datetime.now(UTC).isoformat(timespec="seconds"),
            site=policy.site,
            min_speakers=policy.min_speakers,
            previous=_hash(tail.splitlines()[-1] if tail else b""),
            version=__version__,
            code=code_hash(),
            **what,
        )
        torn = tail and not tail.endswith(b"\n")  # by a full disk or a power cut
        file.write(b"\n" * bool(torn) + entry.model_dump_json().encode() + b"\n")
        file.flush()
        os.fsync(file.fileno())


class Log(Value):
    entries: list[Entry]
    unreadable: list[int]  # line numbers
    broken: list[int]  # lines that do not follow from the one before
    last_hash: str


def _lines(path: Path) -> Iterator[bytes]:
    try:
        with path.open("rb") as file:
            yield from file
    except OSError as error:
        raise InputError(
            f"{path} cannot be read ({error.strerror}). A site's log starts with its first reply."
        ) from error


def read_log(path: Path) -> Log:
    entries, unreadable, broken, previous = [], [], [], _hash(b"")
    for number, line in enumerate(_lines(path), 1):
        try:
            content = json.loads(line)
            if isinstance(content, dict) and content.get("format", FORMAT) not in (1, FORMAT):
                raise InputError(f"{path}, line {number}: a newer format. Upgrade fcpfl.")
            entries.append(Entry.model_validate(content))
            broken += [number] * (entries[-1].previous != previous)
        except (ValueError, ValidationError):
            unreadable.append(number)
        previous = _hash(line)
    return Log(entries=entries, unreadable=unreadable, broken=broken, last_hash=previous)


def entries_in(records: Path) -> list[Entry]:
    return read_log(records / FILE).entries if (records / FILE).exists() else []


def runs_of_format_1(records: Path) -> set[str]:
    """Those that began before sites chose their own splits and noted whose speech a run used."""
    return {entry.run for entry in entries_in(records) if entry.format == 1 and entry.run}
