"""What is doubtful in the sound of rows: each finding's kind, message and rows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.corpus.manifest import Row
from fcpfl_app.corpus.usable import CANCELLING, CheckedRows

Finding = tuple[str, str, list[Row]]
_CLIPPED_SHARE = 0.001  # speech that was only scaled to full level has far less
_ROUNDING_SECONDS = 0.5  # tables often give whole seconds


def find(checked: CheckedRows) -> Iterator[Finding]:
    return (finding for finding in _candidates(checked) if finding[2])


def warnings(checked: CheckedRows) -> list[str]:
    """For a command that goes on to use the rows. Clipping is no misreading, so it is left out."""
    return [
        f"Warning: {message} Rows that this concerns: {len(rows)}, such as row {rows[0].number}."
        for kind, message, rows in find(checked)
        if kind != "clipping"
    ]


def _candidates(checked: CheckedRows) -> Iterator[Finding]:
    used = checked.usable
    yield (
        "clipping",
        f"Clipping: over {_CLIPPED_SHARE:.1%} of the samples are at full scale. Record at a lower "
        "level.",
        [u.row for u in used if u.clip.clipped > _CLIPPED_SHARE],
    )
    yield (
        "channels differ",
        "The channels hold different sounds, as when each person has a microphone, and they are "
        "mixed. Give each row's channel in a channel column, or import with --channel.",
        _different_people(checked),
    )
    silenced = [e.row for e in checked.excluded if CANCELLING in e.detail]
    yield "channels cancel", CANCELLING, [u.row for u in used if u.clip.doubts.cancel] + silenced
    yield (
        "one channel",
        "The row names a channel, but its recording has only one, which is used. Check that it is "
        "not a mix of several people.",
        [u.row for u in used if u.row.channel not in (None, 1) and u.clip.doubts.channels == 1],
    )
    yield (
        "several tracks",
        "The recording has several sound tracks, and only the one that a player starts with is "
        "read. If that is the wrong one, export the right one as WAV.",
        [u.row for u in used if u.clip.doubts.tracks > 1],
    )
    yield (
        "cut short",
        "The recording ends a little before its header says, so words may be lost. Copy it again.",
        [u.row for u in used if u.clip.doubts.cut_short],
    )
    yield (
        "unused times",
        "The duration is not the recording's length, and is not used: the row is the whole "
        "recording. If it is meant to be a part, add a start column.",
        [u.row for u in used if _other_length(u)],
    )


def _other_length(utterance: Utterance) -> bool:
    stated = utterance.row.length
    return stated is not None and abs(stated - utterance.clip.seconds) > _ROUNDING_SECONDS


def _different_people(checked: CheckedRows) -> list[Row]:
    """Within one row, or in the rows of one recording."""
    by_file: dict[Path, list[Utterance]] = defaultdict(list)
    for utterance in checked.usable:
        if utterance.clip.doubts.voiced:
            by_file[utterance.row.audio].append(utterance)
    return [u.row for rows in by_file.values() if len(_voiced(rows)) > 1 for u in rows]


def _voiced(utterances: Sequence[Utterance]) -> set[int]:
    return {channel for utterance in utterances for channel in utterance.clip.doubts.voiced}
