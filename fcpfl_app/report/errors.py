"""The error analysis: one page that names people and holds their speech, and so stays here."""

import base64
import io
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile

from fcpfl_app.base.files import write_atomically
from fcpfl_app.corpus.audio import RATE
from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.corpus.splits import grouped
from fcpfl_app.metrics.alignment import Attempts, Kind, Pair, align
from fcpfl_app.metrics.counts import Scored, tally
from fcpfl_app.metrics.intervals import describe
from fcpfl_app.metrics.results.recognition import Decoding, Metric
from fcpfl_app.report.recognition import recipe
from fcpfl_app.report.recognition.lead import LEADS, Lead
from fcpfl_app.report.table import Record, Table, field
from fcpfl_app.report.templates import TEMPLATES

_WORST, _COMMONEST = 20, 15
_KINDS: dict[Kind, str] = {"substitute": "Replaced", "delete": "Missed", "insert": "Added"}


@dataclass(frozen=True)
class Subject:
    """What was scored."""

    model: str
    decoder: Decoding
    metric: Metric
    synthetic: bool
    all_rows: bool = False  # of a manifest that marks none as test
    unscored: int = 0
    own_training_only: bool = False  # other sites' prompts are not known


@dataclass(frozen=True)
class _Line:
    utterance: Utterance
    scored: Scored
    pairs: list[Pair]
    prompt: str  # "seen", "unseen", or empty if that is not known

    @property
    def errors(self) -> int:
        return sum(pair.kind != "equal" for pair in self.pairs)

    @property
    def said(self) -> int:
        return sum(pair.kind != "insert" for pair in self.pairs)

    @property
    def sound(self) -> str:
        """Inside the page, since a browser plays few corpus formats, and no part of a file."""
        wave, file = np.clip(self.utterance.clip.read(), -1, 1), io.BytesIO()
        soundfile.write(file, wave, RATE, format="FLAC")
        return f"data:audio/flac;base64,{base64.b64encode(file.getvalue()).decode()}"


def write(path: Path, attempts: Attempts, subject: Subject) -> None:
    lead, known = LEADS[subject.metric].answering("these patients"), attempts.trained_texts
    lines = [
        _Line(
            utterance,
            item,
            align(item, subject.metric == "cer"),
            "" if known is None else "seen" if item.reference in known else "unseen",
        )
        for utterance, item in zip(attempts.utterances, attempts.scored, strict=True)
    ]

    def by(title: str, group: Callable[[_Line], str]) -> Table:
        parts = grouped(sorted(filter(group, lines), key=group), group)
        records = [{"name": group(own[0]), **_record(own, attempts.secret)} for own in parts]
        return _scores(title, records, lead)

    faulty = [line for line in lines if line.errors]
    faulty.sort(key=lambda line: (-line.errors, line.said, line.utterance.row.number))
    page = TEMPLATES.get_template("errors.jinja.md").render(
        subject=subject,
        lead=lead,
        decoder=recipe.decoder_name(subject.decoder),
        phrase_list=recipe.phrase_list(subject.decoder),
        total=_record(lines, attempts.secret),
        speakers=by("Speaker", lambda line: line.scored.speaker),
        prompts=by("Prompts", lambda line: line.prompt),
        confusions=list(_confusions(lines)),
        worst=faulty[:_WORST],
        faulty=len(faulty),
    )
    write_atomically(path, page.encode(errors="replace"))


def _record(lines: Sequence[_Line], secret: bytes) -> Record:
    kinds = Counter(pair.kind for line in lines for pair in line.pairs)
    score = describe([tally([line.scored for line in lines], secret)])
    return score | {kind: kinds[kind] for kind in _KINDS} | {"said": sum(x.said for x in lines)}


def _scores(title: str, records: Sequence[Record], lead: Lead) -> Table:
    columns = {title: field("name"), f"{lead.name} (95% interval)": lead.column}
    columns |= {f"{lead.unit.capitalize()} said": field("said")}
    columns |= {name: field(kind) for kind, name in _KINDS.items()}
    return Table(title.lower(), columns, records)


def _confusions(lines: Sequence[_Line]) -> Iterator[Table]:
    every = [(pair, line.scored.speaker) for line in lines for pair in line.pairs]
    times, people = Counter(pair for pair, _ in every), Counter(pair for pair, _ in set(every))
    for kind, name in _KINDS.items():
        ranked = sorted((pair for pair in times if pair.kind == kind), key=lambda p: (-times[p], p))
        ranked = [pair for pair in ranked if times[pair] > 1]  # single ones have no order
        records = [
            pair._asdict() | {"times": times[pair], "speakers": people[pair]}
            for pair in ranked[:_COMMONEST]
        ]
        keys = [*["said"] * (kind != "insert"), *["written"] * (kind != "delete")]
        columns = {key.capitalize(): field(key) for key in (*keys, "times", "speakers")}
        if records:
            yield Table(name, columns, records)
