"""What `fcpfl import` prints."""

import json
from collections import Counter, defaultdict
from dataclasses import asdict
from pathlib import Path

from fcpfl_app.corpus.importers.result import ImportResult
from fcpfl_app.corpus.manifest.columns import TaskName
from fcpfl_app.report.formats import counted


def show(imported: ImportResult, out: Path, task: TaskName, *, as_json: bool) -> None:
    speakers = len({entry.cells["speaker"] for entry in imported.kept})
    hours = sum(entry.seconds for entry in imported.kept) / 3600
    labels = Counter(entry.cells["label"] for entry in imported.kept if entry.cells.get("label"))
    reasons = Counter(left.reason for left in imported.left_out)
    notes = [*imported.notes, *_advice(imported, task, labels)]
    if as_json:
        kept = {"kept": len(imported.kept), "speakers": speakers, "hours": round(hours, 4)}
        left = {"reasons": reasons, "left_out": list(map(asdict, imported.left_out))}
        print(json.dumps({"manifest": str(out), **kept, "labels": labels, **left, "notes": notes}))
        return
    print(
        f"Kept {counted(len(imported.kept), 'row')}: {counted(speakers, 'speaker')}, "
        f"{hours:.2f} hours."
    )
    for label, count in sorted(labels.items()):
        print(f"{count:>8,}  {label}")
    print(f"Left out {len(imported.left_out):,}." + (" --json lists them all." if reasons else ""))
    for reason, count in reasons.most_common():
        first = next(left for left in imported.left_out if left.reason == reason)
        example = first.detail if first.where in first.detail else f"{first.where}. {first.detail}"
        print(f"{count:>8,}  {reason}, such as: {example}".rstrip())
    for note in notes:
        print(f"Note: {note}")
    if imported.kept:
        option = " --task screening" if task == "screening" else ""
        print(f"Wrote {out}. To test its audio and text: fcpfl check {out}{option}")


def _advice(imported: ImportResult, task: TaskName, labels: Counter[str]) -> list[str]:
    notes, splits = [], defaultdict(set)
    for entry in imported.kept:
        splits[entry.cells["speaker"]].add(entry.cells.get("split"))
    if task == "asr" and "control" in labels and len(labels) > 1:
        others = ",".join(sorted(set(labels) - {"control"}))
        notes.append(f"Controls were kept. The FCPFL paper leaves them out: --only {others}")
    if any(len(found) > 1 for found in splits.values()):
        notes.append(
            "The corpus's own split tests on the speakers that it trains on. Train with "
            "--set split-by=utterance, or import with --split none to test on unseen speakers."
        )
    return notes
