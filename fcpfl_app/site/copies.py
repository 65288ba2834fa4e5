"""What a site keeps of a run: the results, its model, and what it alone may see."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fcpfl_app.base.files import file_name, write_atomically
from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.metrics.counts import Scored, count
from fcpfl_app.metrics.results import RESULTS, parse_results
from fcpfl_app.report.table import Table


def keep_rows(path: Path, utterances: Sequence[Utterance], cells: Sequence[dict[str, Any]]) -> None:
    records = [
        {"row": u.row.number, "audio": str(u.row.audio), "speaker": u.row.speaker, **own}
        for u, own in zip(utterances, cells, strict=True)
    ]
    write_atomically(path, Table("", {}, records).csv())


def keep_transcripts(
    folder: Path, label: str, utterances: Sequence[Utterance], scored: Sequence[Scored]
) -> None:
    cells = [
        {"reference": item.reference, "hypothesis": item.hypothesis}
        | dict(zip(("errors", "words"), count(item), strict=False))
        for item in scored
    ]
    keep_rows(folder / "transcripts" / f"{file_name(label)}.csv", utterances, cells)


def keep_results(folder: Path, text: str) -> None:
    from fcpfl_app.report.page import write_report

    write_atomically(folder / RESULTS, text)
    write_report(folder, parse_results(json.loads(text)))
