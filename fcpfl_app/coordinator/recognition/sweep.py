"""A study for each value of one config key. They share the cache and, where equal, the warm-up."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fcpfl_app.base.errors import InputError
from fcpfl_app.clustering.router import ClusteringError
from fcpfl_app.config.keys import Config
from fcpfl_app.config.layers import parse_sweep, points
from fcpfl_app.coordinator import run_folder
from fcpfl_app.coordinator.nodes import NodeDirectory
from fcpfl_app.coordinator.recognition import settling
from fcpfl_app.coordinator.recognition.study import Study
from fcpfl_app.metrics.comparisons import family, stability
from fcpfl_app.metrics.intervals import UNITS
from fcpfl_app.metrics.results.recognition import Decoding
from fcpfl_app.recognition.method import PRETRAINED, Catalogue

_KEPT: tuple[str, ...] = (
    "wer",
    "ci95",
    "errors",
    "words",
    "dev_wer",
    "clustering",
    "cer",
    "cer_ci95",
    "dev_cer",
)
_KEPT += ("ci95_within", "cer_ci95_within")


@dataclass(frozen=True)
class _Point:
    value: Any
    study: Study
    found: dict[str, Any]

    @property
    def main(self) -> str:
        return str(self.found["exported"])

    @property
    def dev_rate(self) -> Any:
        return self.found["methods"][self.main][f"dev_{self.found['lead_metric']}"]


def run(nodes: NodeDirectory, config: Config, catalogue: Catalogue) -> tuple[Study, dict[str, Any]]:
    """The study that is best on dev, and its results, with all values' under `sweep`."""
    progress = nodes.progress
    folder, (key, _) = Path(config.out), parse_sweep(config.sweep)
    settled = [(v, settling.for_study(nodes, p, catalogue)) for v, p in points(config, catalogue)]
    shared, every = folder / "checkpoints", [point for _, point in settled]
    studies = [(v, Study(nodes, point, catalogue, shared, every)) for v, point in settled]
    run_folder.save_config(folder, config)
    settling.announce_time(nodes, settled[0][1])
    entries, finished = [], []
    for index, (value, study) in enumerate(studies):
        progress.say(f"Sweep {index + 1} of {len(studies)}: {key} = {value}")
        try:
            found = study.run(more_like_it=len(studies) - index - 1, announce=index == 0)
        except ClusteringError as error:  # a finding about this value, not a fault of the sweep
            progress.say(f"{key} = {value} is refused: {error}")
            entries.append({"value": value, "methods": {}, "refused": str(error)})
            continue
        methods = {
            name: {field: method[field] for field in _KEPT if field in method}
            for name, method in found["methods"].items()
            if name != PRETRAINED.name or name == found["exported"]
        }
        helped = Decoding.model_validate(found["decoder"]).phrase_list
        helped = helped or found["config"]["site-phrases"]
        entries.append({"value": value, "methods": methods, "phrase_list": helped})
        finished.append(_Point(value, study, found))
    if not finished:
        raise InputError(f"No value of {key} gave clusters. {entries[0]['refused']}")
    # Across different splits, the lowest dev WER would only point at the easiest one.
    same_split = all(point.study.test_data == finished[0].study.test_data for point in finished)
    scored = [point for point in finished if same_split and point.dev_rate is not None]
    chosen = min(scored, key=lambda point: point.dev_rate) if scored else finished[0]
    basis = next((point for point in finished if point.value == "auto"), chosen)
    sweep = {
        "key": key,
        "chosen": chosen.value,
        "chosen_on_dev": bool(scored),
        "same_split": same_split,
        "points": entries,
        "comparisons": _comparisons(finished, basis if same_split else None),
        "stability": _stability(entries, chosen.found["lead_metric"]),
    }
    return chosen.study, chosen.found | {"sweep": sweep}


def _comparisons(finished: list[_Point], basis: _Point | None) -> list[dict[str, Any]]:
    """The main method at each value against the basis, and the others against it at theirs."""
    labels: list[dict[str, Any]] = []
    pairs = {}
    for point in finished:
        for name, outcome in point.study.outcomes.items():
            other = basis if name == point.main else point
            if other is None or (name == PRETRAINED.name and name != point.main):
                continue
            if (reference := other.study.outcomes[other.main]) is not outcome:
                pairs[str(len(labels))] = (outcome.overall, reference.overall)
                against = {"reference": other.main, "reference_value": other.value}
                labels.append({"value": point.value, "method": name, **against})
    unit = UNITS[finished[0].found["lead_metric"]]
    return [labels[int(index)] | entry for index, entry in family(pairs, unit).items()]


def _stability(entries: list[dict[str, Any]], metric: str) -> dict[str, dict[str, float | None]]:
    series: dict[str, list[dict[str, Any]]] = {}
    for entry in entries:
        for name, method in entry["methods"].items():
            series.setdefault(name, []).append(method)
    return {
        name: stability(
            [method[metric] for method in methods],
            [m["clustering"]["mean_members"] for m in methods if "clustering" in m] or None,
        )
        for name, methods in series.items()
    }
