"""CHAT turns as rows for recognition. A row holds one voice, and its times cover its words."""

from itertools import pairwise
from pathlib import Path

from fcpfl_app.corpus import marks
from fcpfl_app.corpus.importers import chat_file, chat_words
from fcpfl_app.corpus.importers.chat_file import Turn
from fcpfl_app.corpus.importers.overlaps import SLACK_SECONDS, Stretches, Voices
from fcpfl_app.corpus.importers.result import ImportResult
from fcpfl_app.corpus.manifest.tables.table import MAX_CELL
from fcpfl_app.corpus.manifest.times import Span

INTERRUPTED = ("interrupted turn", "Someone else speaks within the turn, at an unknown time.")
_LONGEST_PAUSE_SECONDS = 1.0  # a longer gap between time marks may hold anything


def add_rows(
    imported: ImportResult,
    path: Path,
    file: Path,
    everything: list[Turn],
    wanted: list[Turn],
    cells: dict[str, str],
) -> None:
    voiced = [turn for turn in everything if chat_words.has_words(turn.text)]
    heard = [span for turn in voiced for span in Stretches(chat_file.spans(turn.text)).spans]
    anyone, voices = Stretches(heard), Voices(heard)
    beside_untimed = {
        turn.line
        for pair in pairwise(voiced)
        for turn, other in (pair, pair[::-1])
        if other.speaker != turn.speaker and other.span is None
    }
    doubtful = 0
    for turn in wanted:
        where = f"{path}, line {turn.line}"
        try:
            text = _text(turn)
        except ValueError as error:
            imported.leave(where, "malformed", f"{error}. Correct the line.")
            continue
        spans, marked = chat_file.spans(turn.text), chat_words.marks_overlap(turn.text)
        if fault := _fault(turn, text, spans):
            imported.leave(where, *fault)
        elif any(map(voices.shared, spans)) or (marked and turn.line in beside_untimed):
            imported.leave(where, "overlapping turn", "Another turn is heard in its times.")
        else:
            doubtful += marked
            parts = _joined(spans, anyone)
            imported.keep(where, file, parts, text=text, **cells, language=turn.language)
    if doubtful:
        imported.notes.append(
            f"{path}: {doubtful} turns are marked as overlapping, but no other turn shares their "
            "times. They were kept, so listen for a second voice."
        )


def running_text(turns: list[Turn]) -> str:
    """With a full stop after each turn. Raises ValueError if it cannot be had."""
    said = []
    for turn in turns:
        try:
            said.append(" ".join(word for word in _text(turn).split() if word != "xxx"))
        except ValueError as error:
            raise ValueError(f"Line {turn.line}: {error}") from error
    if len(text := " ".join(f"{words}." for words in said if words)) > MAX_CELL:
        raise ValueError("It is too long for a manifest")
    return text


def _text(turn: Turn) -> str:
    # A broken-off "sp" keeps a hyphen, or it would be taken for an aligner's short pause.
    words = (w if marks.without(w) else f"{w}-" for w in chat_words.spoken(turn.text))
    if len(text := " ".join(words)) > MAX_CELL:
        raise ValueError("It has too much text")
    return text


def _fault(turn: Turn, text: str, spans: list[Span]) -> tuple[str, str] | None:
    if marks.hide_words(text):
        return "unintelligible", ""
    if not text:
        return "no words", ""
    if not spans:
        return "no times", ""
    if chat_words.interrupted(turn.text):
        return INTERRUPTED
    if chat_words.has_words(chat_file.after_times(turn.text)):
        return "partly timed", "Words follow its last time mark. Give them their times."
    if any(start >= end for start, end in spans) or any(
        later[0] < max(earlier[0], earlier[1] - SLACK_SECONDS) for earlier, later in pairwise(spans)
    ):
        return "bad times", "Its time marks are empty or run backwards. Correct them."
    return None


def _joined(spans: list[Span], anyone: Stretches) -> list[Span]:
    """Across each short pause in which nobody speaks."""
    joined = spans[:1]
    for start, end in spans[1:]:
        first, last = joined[-1]
        if start <= last or (
            start - last <= _LONGEST_PAUSE_SECONDS and not any(anyone.within((last, start)))
        ):
            joined[-1] = (first, max(last, end))
        else:
            joined.append((start, end))
    return joined
