"""A screening run's results.json, assembled from the sites' marks."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from fcpfl_app.base.errors import RunError
from fcpfl_app.config.keys import Config
from fcpfl_app.coordinator import run_folder
from fcpfl_app.coordinator.cohort import Cohort
from fcpfl_app.coordinator.screening.training import Outcome
from fcpfl_app.coordinator.screening.tuning import Arm, Tuned
from fcpfl_app.metrics.classification import ClassifierScores, describe, estimate, per_class
from fcpfl_app.metrics.comparisons import corrected, paired
from fcpfl_app.metrics.intervals import Estimate
from fcpfl_app.protocol.screening import DescribeRecordingsReply
from fcpfl_app.screening import search
from fcpfl_app.screening.extraction import column_names
from fcpfl_app.screening.names import Paradigm

BySite = Mapping[str, ClassifierScores]
_JOINING: tuple[Paradigm, ...] = ("personalised", "federated")


@dataclass(frozen=True)
class Findings:
    tuned: Mapping[Arm, Tuned]
    chosen: Mapping[Paradigm, Arm]
    outcomes: Mapping[Arm, Outcome]
    baselines: Mapping[str, BySite]
    own: Arm | None  # what each site keeps
    shared: Arm | None  # what is exported


def assemble(
    config: Config,
    labels: list[str],
    described: Mapping[str, DescribeRecordingsReply],
    found: Findings,
    sites: Cohort,
) -> dict[str, Any]:
    scores = {arm: outcome.scores for arm, outcome in found.outcomes.items()}
    # Means are compared over the same sites, so one that lacks any score is in none of them.
    common = [site for site in described if all(site in by_site for by_site in scores.values())]
    if not common:
        raise RunError("No site scored every model. One needs both train and test speakers.")

    def mean(by_site: BySite, names: Iterable[str] = common) -> Estimate:
        return estimate([by_site[s] for s in names], [described[s].size for s in names])

    def rows(name: dict[str, Any], by_site: BySite) -> list[dict[str, Any]]:
        return [name | {"site": site} | _details(m, labels) for site, m in by_site.items()]

    complete = {n: by_site for n, by_site in found.baselines.items() if set(common) <= set(by_site)}
    best: dict[Paradigm, BySite] = {paradigm: scores[arm] for paradigm, arm in found.chosen.items()}
    main = next(name for name in (*_JOINING, "local", "centralised") if name in best)
    exported = found.shared.paradigm if found.shared else main

    def against_others(paradigm: Paradigm) -> dict[str, dict[str, Any]]:
        others = {str(name): m for name, m in best.items() if name != paradigm} | complete
        return _tested({n: paired(mean(best[paradigm]), mean(m)) for n, m in others.items()})

    gains = {
        name: {s: paired(mean(best[name], [s]), mean(best["local"], [s])) for s in common}
        for name in _JOINING
        if name in best and "local" in best
    }
    twins = {
        str(arm): paired(mean(scores[arm]), mean(scores[alone]))
        for arm in scores
        if arm.paradigm in _JOINING and (alone := arm._replace(paradigm="local")) in scores
    }
    return {
        "task": "screening",
        "synthetic": any(site_data.synthetic for site_data in described.values()),
        "labels": labels,
        "results": [row for arm, by_site in scores.items() for row in rows(arm._asdict(), by_site)],
        "overall": [
            arm._asdict() | describe(mean(scores[arm])) | _tuning(arm, found.tuned[arm])
            for arm in scores
        ],
        "baselines": [r for n, m in found.baselines.items() for r in rows({"baseline": n}, m)],
        "baselines_overall": {name: describe(mean(m)) for name, m in complete.items()},
        "chosen": {paradigm: arm._asdict() for paradigm, arm in found.chosen.items()},
        "reference": main,
        "comparisons": against_others(main),
        "exported_comparisons": against_others(exported) if exported != main else {},
        "against_local": [
            dict(zip(Arm._fields, name.split("/"), strict=True)) | entry
            for name, entry in _tested(twins).items()
        ],
        "site_gains": {name: _tested(by_site) for name, by_site in gains.items()},
        "exported": found.shared and found.shared._asdict(),
        "kept_at_sites": found.own and found.own._asdict(),
        "importance": [
            arm._asdict() | {"site": site, "values": _named(arm, values)}
            for arm, outcome in found.outcomes.items()
            for site, values in outcome.importance.items()
        ],
        "protocol": {
            "simulated": sites.simulated,
            "averaged_sites": common,
            "exchanges": sites.exchanges,
            "bytes_up": sites.bytes_up,
            "bytes_down": sites.bytes_down,
            "sites": {
                name: site_data.model_dump(include={"splits", "labels", "left_out", "withheld"})
                for name, site_data in described.items()
            },
        },
        "config": config.values(),
        "versions": run_folder.versions("flwr", "optuna", "numpy"),
    }


def _tested(found: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    return corrected(found, lower_is_better=False)


def _details(scores: ClassifierScores, labels: list[str]) -> dict[str, Any]:
    return {
        **describe(estimate([scores], [1])),
        **scores.model_dump(include={"accuracy", "uar", "confusion", "one_label", "thin"}),
        "classes": scores.confusion and per_class(scores.confusion, labels),
    }


def _tuning(arm: Arm, tuned: Tuned) -> dict[str, Any]:
    used = set(search.space(arm.model, arm.paradigm))
    return {"cv_macro_f1": tuned.score, "settings": tuned.settings.model_dump(include=used)}


def _named(arm: Arm, values: list[float]) -> dict[str, float]:
    names = column_names(arm.features) or [f"dimension {n + 1}" for n in range(len(values))]
    return dict(sorted(zip(names, values, strict=True), key=lambda pair: -pair[1]))
