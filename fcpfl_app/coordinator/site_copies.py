"""The results as each hospital gets them."""

import copy
import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

from fcpfl_app.config.keys import FILE_KEYS
from fcpfl_app.metrics.results import RESULTS_FORMAT


def for_site(results: dict[str, Any], site: str, sharing: Collection[str]) -> str:
    """Without the coordinator's paths, and without the scores of sites that do not share them."""
    found = copy.deepcopy(results)
    hidden = sorted(set(found["protocol"]["sites"]) - {site, *sharing})
    (_hide_screening if found["task"] == "screening" else _hide_recognition)(found, hidden)
    if hidden:
        found["privacy"]["hidden_scores"] = hidden
    config = found["config"] | {"manifest": "", "out": "", "tracking-server": ""}
    config |= {key: Path(config[key]).name for key in FILE_KEYS if key in config}
    return json.dumps({"format": RESULTS_FORMAT, **found, "config": config}, indent=1)


def _drop(tables: list[dict[str, Any]], hidden: list[str]) -> None:
    for table in tables:
        for site in hidden:
            table.pop(site, None)


def _hide_recognition(found: dict[str, Any], hidden: list[str]) -> None:
    methods = list(found["methods"].values())
    points = (found.get("sweep") or {}).get("points", [])
    scored = [*methods, *(score for point in points for score in point["methods"].values())]
    _drop([method["sites"] for method in methods], hidden)
    _drop([found[key]["sites"] for key in ("site_gains", "joining") if found[key]], hidden)
    _drop([m["personalised"]["kept"] for m in methods if m.get("personalised")], hidden)
    _drop([m["clustering"]["site_weights"] for m in scored if m.get("clustering")], hidden)


def _hide_screening(found: dict[str, Any], hidden: list[str]) -> None:
    for key in ("results", "baselines", "importance"):
        found[key] = [row for row in found[key] if row["site"] not in hidden]
    _drop(list(found["site_gains"].values()), hidden)
    found["clinical"] = _without_their_own(found["clinical"], hidden)
    if left_out := found["leave_one_site_out"]:
        if len(set(found["protocol"]["averaged_sites"]) & set(left_out["sites"])) == 1 and hidden:
            found["leave_one_site_out"] = None
        _drop([left_out["sites"]], hidden)


def _without_their_own(part: Any, hidden: list[str]) -> Any:
    """A figure that only one site gave is that site's score."""

    def kept(item: Any) -> bool:
        return not (isinstance(item, dict) and item.get("sites") in [[site] for site in hidden])

    if isinstance(part, dict):
        return {key: _without_their_own(item, hidden) for key, item in part.items() if kept(item)}
    return list(filter(kept, part)) if isinstance(part, list) else part
