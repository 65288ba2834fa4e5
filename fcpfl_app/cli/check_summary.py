"""What `fcpfl check` prints."""

import json
from collections.abc import Sequence
from dataclasses import asdict

from fcpfl_app.site.checking.result import CheckResult

_FORMAT = 1
_ROWS_NAMED = 10


def show(result: CheckResult, *, as_json: bool) -> None:
    if as_json:
        print(json.dumps({"format": _FORMAT, **asdict(result)}))
    else:
        print("\n".join(_lines(result)))


def _lines(result: CheckResult) -> list[str]:
    task = "recognition" if result.task == "asr" else "screening"
    lines = [f"{result.usable:,} of {result.rows:,} rows are usable for {task}."]
    if result.task == "asr" and result.labels:
        lines.append("It has labels too. To check it for screening, add --task screening.")
    lines += [f"The column {name!r} is read as {own}." for own, name in result.columns.items()]
    if "site" in result.assigned:
        lines.append(
            "Sites are dealt as in a simulation. For one hospital's rows, add --site NAME."
        )
    if "split" in result.assigned:
        lines.append("Splits are assigned from the seed, as in training.")
    if result.usable:
        lines += ["", *_table(result)]
    if (share := result.seen_text_share) is not None:
        lines += ["", f"{share:.0%} of the test rows have a text that also occurs in training."]
    if result.excluded:
        counts = ", ".join(f"{count:,} {reason}" for reason, count in result.reasons.items())
        lines += ["", f"Unusable rows: {counts}"]
        lines += [f"  row {e.row}: {e.reason}. {e.detail}" for e in result.excluded]
    if result.warnings:
        lines += ["", "Warnings"]
        lines += [f"  {w.message}{_rows(w.rows)}" for w in result.warnings]
    if result.problems:
        lines += ["", "To correct before training", *(f"  {p}" for p in result.problems)]
    return lines


def _rows(numbers: Sequence[int]) -> str:
    more = f" and {len(numbers) - _ROWS_NAMED:,} more" if len(numbers) > _ROWS_NAMED else ""
    named = ", ".join(map(str, numbers[:_ROWS_NAMED]))
    return f" ({'row' if len(numbers) == 1 else 'rows'} {named}{more})" if numbers else ""


def _table(result: CheckResult) -> list[str]:
    columns = ["site", "split", *(["label"] if result.labels else [])]
    groups = list(map(asdict, result.groups))
    for column, totals in zip(columns, (result.sites, result.splits, result.labels), strict=False):
        if len(totals) > 1:
            groups += [{column: name, **asdict(amount)} for name, amount in totals.items()]
    groups.append({"rows": result.usable, "speakers": result.speakers, "hours": result.hours})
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
