"""fcpfl audit"""

import json
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fcpfl_app.base.errors import RunError

if TYPE_CHECKING:
    from fcpfl_app.site.audit import Entry


def audit(
    folder: Annotated[
        Path, typer.Argument(metavar="FOLDER", help="The hospital's folder, or its audit.jsonl.")
    ],
    as_json: Annotated[bool, typer.Option("--json", help="One object.")] = False,
) -> None:
    """Summarise what has left a hospital, when, and how much."""
    from fcpfl_app.cli.display import print_table
    from fcpfl_app.site.audit import FILE, WITHDRAWAL, read_log
    from fcpfl_app.site.budget import Budget
    from fcpfl_app.site.policy import POLICY, read_policy

    policy = read_policy(folder / POLICY) if (folder / POLICY).is_file() else None
    records = policy.records if policy else folder
    budget = Budget(records, policy.dp_epsilon, policy.dp_delta) if policy else Budget(records)
    privacy = {"epsilon": budget.spent(), "delta": budget.delta, "budget": budget.epsilon}
    path = records / FILE if records.is_dir() else records
    log, by_run = read_log(path), defaultdict(list)
    withdrawals = [entry.time for entry in log.entries if entry.asked == WITHDRAWAL]
    for entry in log.entries:
        if entry.asked != WITHDRAWAL:
            by_run[entry.run_id].append(entry)
    runs = [_summary(entries) for entries in by_run.values()]
    if as_json:
        rest = log.model_dump(exclude={"entries"})
        print(json.dumps({"runs": runs, "withdrawals": withdrawals, "privacy": privacy, **rest}))
    else:
        for run in runs:
            print_table(
                f"{run['site']}, {run['task'] or 'greeting'} run {run['run'] or run['run_id']}: "
                f"{run['first']} to {run['last']}, with min-speakers {run['min_speakers']}",
                ["What left", "Messages", "MB"],
                [
                    [s["meaning"], str(s["messages"]), f"{s['bytes'] / 1e6:.3f}"]
                    for s in run["sent"]
                ],
            )
            print("\n".join(map(_code_line, run["code"])))
        for time in withdrawals:
            print(f"\n{time}: a person's consent was withdrawn.")
        if privacy["epsilon"] or budget.epsilon:
            limit = f" of {budget.epsilon:g}" if budget.epsilon else ""
            print(
                f"\nRuns with differential privacy have spent an epsilon of "
                f"{privacy['epsilon']:.2f}{limit}, with a delta of {budget.delta:g}."
            )
        messages = len(log.entries) - len(withdrawals)
        print(f"\n{messages} messages. Note down the last line's hash: {log.last_hash}")
    if faults := sorted(log.unreadable + log.broken):
        raise RunError(
            f"{path} was cut off or altered at line {', '.join(map(str, faults[:10]))}. "
            "Compare it with a backup."
        )


def _code_line(code: dict[str, Any]) -> str:
    if not code["hash"]:
        return "Code: the coordinator's, under an earlier release that did not record its hash."
    origin = "installed here" if code["installed"] else "run by Flower's own node, which trusts it"
    return f"Code: fcpfl {code['version']}, {origin}, with the hash {code['hash']}."


def _summary(entries: "list[Entry]") -> dict[str, Any]:
    from fcpfl_app.protocol.catalogue import DISCLOSES

    sizes = defaultdict(list)
    for entry in entries:
        sizes[entry.sent].append(entry.bytes)
    named = next((entry for entry in entries if entry.run), entries[0])
    return {
        **named.model_dump(include={"site", "run_id", "run", "task"}),
        "first": entries[0].time,
        "last": entries[-1].time,
        "min_speakers": min(entry.min_speakers for entry in entries),
        "code": [
            {"version": version, "hash": code, "installed": installed}
            for version, code, installed in dict.fromkeys(
                (entry.version, entry.code, entry.installed) for entry in entries
            )
        ],
        "sent": [
            {"kind": k, "meaning": DISCLOSES.get(k, k), "messages": len(each), "bytes": sum(each)}
            for k, each in sizes.items()
        ],
    }
