"""What `fcpfl check` points out in rows that training would still use."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from fcpfl_app.corpus import marks, row_languages, sound_doubts, splits, targets
from fcpfl_app.corpus.manifest import SERVER, Row
from fcpfl_app.corpus.speakers import similar_ids
from fcpfl_app.site.checking.findings import Findings


@dataclass(frozen=True)
class CheckWarning:
    """Something doubtful in rows that training would still use.

    Attributes:
        kind: The kind of doubt, such as "clipping".
        message: What was found, and the cure.
        rows: The numbers of the rows, as a spreadsheet counts.
    """

    kind: str
    message: str
    rows: tuple[int, ...]


def find(found: Findings) -> list[CheckWarning]:
    every = [*_audio(found), *_text(found), *_speakers(found), *_sites(found)]
    if message := found.manifest.encoding_warning:
        every.append(_warning("encoding", message, found.manifest.rows_beyond_ascii))
    if splits.replaces_column(found.manifest.rows, found.spec):
        every.append(CheckWarning("split column", splits.column_warning(found.spec.split_by), ()))
    labels = {utterance.row.label for utterance in found.rows.usable}
    if found.manifest.task == "screening" and (message := targets.numeric_labels(labels)):
        every.append(CheckWarning("numeric labels", message, ()))
    return every


def outside_alphabet(found: Findings) -> dict[str, tuple[int, ...]]:
    """Each character outside the alphabet, with its rows, used or not."""
    characters = defaultdict(list)
    if alphabet := found.alphabet:
        for row in sorted(_all_rows(found), key=lambda row: row.number):
            for character in alphabet.lacks(alphabet.normalise(row.text)):
                characters[character].append(row.number)
    return {character: tuple(rows) for character, rows in sorted(characters.items())}


def _all_rows(found: Findings) -> list[Row]:
    return [u.row for u in found.rows.usable] + [e.row for e in found.rows.excluded]


def _warning(kind: str, message: str, rows: list[Row]) -> CheckWarning:
    return CheckWarning(kind, message, tuple(sorted(row.number for row in rows)))


def _audio(found: Findings) -> Iterator[CheckWarning]:
    yield from (_warning(*finding) for finding in sound_doubts.find(found.rows))
    for message in found.manifest.time_warnings:
        yield CheckWarning("unused times", message, ())
    if message := found.manifest.channel_warning:
        yield CheckWarning("channel column", message, ())


def _text(found: Findings) -> Iterator[CheckWarning]:
    if not (alphabet := found.alphabet):
        return
    used = [u.row for u in found.rows.usable]
    for character, numbers in outside_alphabet(found).items():
        message = (
            f"{character!r} (U+{ord(character):04X}) is outside the backbone's alphabet. Training "
            "leaves such rows out, and in dev and test the word counts as an error."
        )
        yield CheckWarning("outside the alphabet", message, numbers)
    numbered = (row for row in used if re.search(r"\d", row.text))
    if rows := [row for row in numbered if not re.search(r"\d", alphabet.normalise(row.text))]:
        message = (
            f"Digits are spelled out, so {rows[0].text[:60]!r} becomes "
            f"{alphabet.normalise(rows[0].text[:60])!r}. If they were said otherwise, write words."
        )
        yield _warning("digits", message, rows)
    yield from _marks(found, used, alphabet.language)
    if doubt := row_languages.warning(used, alphabet.language):
        yield _warning("another language", doubt, row_languages.others(used, alphabet.language))
    if rows := [row for row in used if not alphabet.normalise(row.text)]:
        yield _warning("no text", "With no text, every word heard counts as an error.", rows)


def _marks(found: Findings, used: list[Row], language: str | None) -> Iterator[CheckWarning]:
    if language is None:
        if rows := [r for r in used if marks.doubtful(r.text) or marks.has_any(r.text)]:
            message = "Without a language, marks such as [noise] count as spoken. Set language."
            yield _warning("brackets", message, rows)
        return
    if rows := [row for row in used if marks.doubtful(row.text)]:
        message = "Words in round or unclosed brackets count as spoken. Write a comment [so]."
        yield _warning("brackets", message, rows)
    typed = {row.number: row.text for row in found.manifest.rows}
    if rows := [row for row in used if marks.has_any(typed[row.number], language)]:
        message = (
            f"Transcribers' marks are dropped, so {typed[rows[0].number][:60]!r} becomes "
            f"{rows[0].text[:60]!r}. If their words were said, remove the brackets."
        )
        yield _warning("marks", message, rows)


def _speakers(found: Findings) -> Iterator[CheckWarning]:
    spellings: dict[str, dict[str, Row]] = defaultdict(dict)
    labels: dict[str, dict[str, Row]] = defaultdict(dict)
    groups = similar_ids(_all_rows(found))
    for row in (u.row for u in found.rows.usable):
        spellings[groups[row.speaker]].setdefault(row.speaker, row)
        labels[row.speaker].setdefault(row.label, row)
    for rows in spellings.values():
        if len(rows) > 1:
            message = f"The speakers {list(rows)} count as different people. If not, use one id."
            yield _warning("similar ids", message, list(rows.values()))
    for speaker, rows in labels.items():
        if len(rows) > 1 and found.manifest.task == "screening":
            message = f"Speaker {speaker!r} has the labels {list(rows)}. Check that they changed."
            yield _warning("several labels", message, list(rows.values()))


def _sites(found: Findings) -> Iterator[CheckWarning]:
    speakers = defaultdict(set)
    for row in (u.row for u in found.rows.usable):
        speakers[row.site, row.split].add(row.speaker)
    min_speakers = found.min_speakers
    for site in sorted({row.site for row in _all_rows(found)} - {SERVER}):
        for split in ("train", "dev", "test"):
            count = len(speakers[site, split])
            if 0 < count < min_speakers:
                message = (
                    f"{site} withholds its {split} rows: they have under {min_speakers} speakers."
                )
                yield CheckWarning("withheld", message, ())
            elif not count and split != "dev" and found.spec.split_by != splits.LEAVE_ONE_OUT:
                yield CheckWarning("empty split", f"{site} has no usable {split} rows.", ())
