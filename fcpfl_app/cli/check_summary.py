"""What `fcpfl check` prints."""

import json
from collections import defaultdict
from dataclasses import asdict
from typing import Any

from fcpfl_app.corpus import summary
from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.corpus.manifest import SERVER
from fcpfl_app.site.checking import warnings
from fcpfl_app.site.checking.findings import Findings

_FORMAT = 1
_ROWS_NAMED = 10


def show(found: Findings, *, as_json: bool) -> None:
    report = as_dict(found)
    print(json.dumps(report) if as_json else "\n".join(_lines(report)))


def as_dict(found: Findings) -> dict[str, Any]:
    usable, given = found.rows.usable, found.manifest.rows
    total = _amount(usable)
    open_columns = {
        "site": not found.site and not given[0].site,
        "split": any(not row.split and row.site != SERVER for row in given),
    }
    return {
        "format": _FORMAT,
        "task": found.manifest.task,
        "rows": len(usable) + len(found.rows.excluded),
        "usable": len(usable),
        "speakers": total["speakers"],
        "hours": total["hours"],
        "columns": found.manifest.renamed,
        "assigned": [column for column, is_open in open_columns.items() if is_open],
        **{f"{column}s": _by(usable, column) for column in ("site", "split", "label")},
        "groups": [
            {"site": site, "split": split, "label": label, **amount}
            for (site, split, label), amount in _amounts(usable, "site", "split", "label").items()
        ],
        "seen_text_share": _seen_text_share(found),
        "reasons": found.rows.counts,
        "excluded": [
            {"row": e.row.number, "audio": str(e.row.audio), "reason": e.reason, "detail": e.detail}
            for e in sorted(found.rows.excluded, key=lambda exclusion: exclusion.row.number)
        ],
        "outside_alphabet": warnings.unwritable(found),
        "warnings": list(map(asdict, warnings.cautions(found))),
        "problems": found.problems,
    }


def _amount(utterances: list[Utterance]) -> dict[str, Any]:
    amount = summary.amount(utterances)
    hours = round(amount.seconds / 3600, 5)
    return {"rows": amount.utterances, "speakers": amount.speakers, "hours": hours}


def _amounts(utterances: list[Utterance], *columns: str) -> dict[tuple[str, ...], dict[str, Any]]:
    groups = defaultdict(list)
    for utterance in utterances:
        groups[tuple(getattr(utterance.row, column) for column in columns)].append(utterance)
    return {key: _amount(groups[key]) for key in sorted(groups)}


def _by(utterances: list[Utterance], column: str) -> dict[str, dict[str, Any]]:
    return {name: amount for (name,), amount in _amounts(utterances, column).items() if name}


def _seen_text_share(found: Findings) -> float | None:
    tested = sum(u.row.split == "test" for u in found.rows.usable)
    if not (tested and (alphabet := found.alphabet)):
        return None
    return summary.seen(found.rows.usable, lambda row: alphabet.normalise(row.text)) / tested


def _lines(report: dict[str, Any]) -> list[str]:
    task = "recognition" if report["task"] == "asr" else "screening"
    lines = [f"{report['usable']:,} of {report['rows']:,} rows are usable for {task}."]
    if report["task"] == "asr" and report["labels"]:
        lines.append("It has labels too. To check it for screening, add --task screening.")
    lines += [f"The column {name!r} is read as {own}." for own, name in report["columns"].items()]
    if "site" in report["assigned"]:
        lines.append(
            "Sites are dealt as in a simulation. For one hospital's rows, add --site NAME."
        )
    if "split" in report["assigned"]:
        lines.append("Splits are assigned from the seed, as in training.")
    if report["usable"]:
        lines += ["", *_table(report)]
    if report["seen_text_share"] is not None:
        share = report["seen_text_share"]
        lines += ["", f"{share:.0%} of the test rows have a text that also occurs in training."]
    if report["excluded"]:
        counts = ", ".join(f"{count:,} {reason}" for reason, count in report["reasons"].items())
        lines += ["", f"Unusable rows: {counts}"]
        lines += [f"  row {e['row']}: {e['reason']}. {e['detail']}" for e in report["excluded"]]
    if report["warnings"]:
        lines += ["", "Warnings"]
        lines += [f"  {w['message']}{_rows(w['rows'])}" for w in report["warnings"]]
    if report["problems"]:
        lines += ["", "To correct before training", *(f"  {p}" for p in report["problems"])]
    return lines


def _rows(numbers: list[int]) -> str:
    more = f" and {len(numbers) - _ROWS_NAMED:,} more" if len(numbers) > _ROWS_NAMED else ""
    named = ", ".join(map(str, numbers[:_ROWS_NAMED]))
    return f" ({'row' if len(numbers) == 1 else 'rows'} {named}{more})" if numbers else ""


def _table(report: dict[str, Any]) -> list[str]:
    columns = ["site", "split", *(["label"] if report["labels"] else [])]
    groups = list(report["groups"])
    for column in columns:
        if len(report[f"{column}s"]) > 1:
            groups += [{column: name, **amount} for name, amount in report[f"{column}s"].items()]
    groups.append({**report, "rows": report["usable"]})
    table = [[*columns, "rows", "speakers", "hours"]] + [
        [
            *(group.get(column, "all") or "not given" for column in columns),
            *(f"{group['rows']:,}", f"{group['speakers']:,}", f"{group['hours']:.3f}"),
        ]
        for group in groups
    ]
    widths = [max(map(len, cells)) for cells in zip(*table, strict=True)]
    return [
        "  ".join(
            cell.ljust(width) if index < len(columns) else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        for row in table
    ]
