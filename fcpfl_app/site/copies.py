"""What a site keeps of a run: the results, its model, and what it alone may see."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fcpfl_app.base.files import file_name, write_atomically
from fcpfl_app.base.model_folder import MODEL, weights_path
from fcpfl_app.base.values import Weights
from fcpfl_app.base.weights import read_weights, write_weights
from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.metrics.counts import Scored, count
from fcpfl_app.metrics.results import RESULTS, parse_results
from fcpfl_app.protocol.messages import Deliver
from fcpfl_app.recognition import export
from fcpfl_app.report.table import Table
from fcpfl_app.speech.backbone import Backbone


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


def keep_recogniser(
    folder: Path, task: Deliver, backbone: Backbone, models: dict[int, Weights]
) -> None:
    incoming = folder / ".incoming"
    if 0 in models and incoming.exists():
        shutil.rmtree(incoming)
    for cluster, model in models.items():
        write_weights(weights_path(incoming, cluster), model)
    if task.results is not None:
        paths = (weights_path(incoming, c) for c in range(task.card.router.models))
        export.export(folder / MODEL, task.card, backbone, map(read_weights, paths))
        shutil.rmtree(incoming)
        keep_results(folder, task.results)
