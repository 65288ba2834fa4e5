"""A screening run's results.json, assembled from the sites' marks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fcpfl_app.base.errors import RunError
from fcpfl_app.config.keys import Config
from fcpfl_app.coordinator import run_folder
from fcpfl_app.coordinator.screening.evaluation import Outcome
from fcpfl_app.coordinator.screening.members import Members
from fcpfl_app.coordinator.screening.tuning import Arm, Tuned
from fcpfl_app.metrics import classification, clinical, regression, shortcuts
from fcpfl_app.metrics.comparisons import corrected, paired
from fcpfl_app.metrics.intervals import Estimate
from fcpfl_app.protocol.screening import EvaluateBaselinesReply, Scores, scaler_part
from fcpfl_app.screening import search
from fcpfl_app.screening.extraction import column_names
from fcpfl_app.screening.names import Paradigm
from fcpfl_app.screening.scaling import SCORE

BySite = Mapping[str, Scores]
_ROUNDING = 1e-5
_JOINING: tuple[Paradigm, ...] = ("personalised", "federated")


@dataclass(frozen=True)
class Findings:
    tuned: Mapping[Arm, Tuned]
    chosen: Mapping[Paradigm, Arm]
    outcomes: Mapping[Arm, Outcome]
    left_out: BySite  # each site's scores with the federated model that the others trained
    baselines: Mapping[str, EvaluateBaselinesReply]  # by site
    own: Arm | None  # what each site keeps
    shared: Arm | None  # what is exported


@dataclass(frozen=True)
class _Means:
    """Macro-F1 or RMSE over sites. Means are compared over the same sites, which are `common`."""

    members: Members
    common: list[str]

    def of(self, by_site: BySite, names: Sequence[str] = ()) -> Estimate:
        sites: list[Any] = [by_site[name] for name in names or self.common]
        if self.members.spec.target:
            return regression.estimate(sites)
        sizes = [self.members.described[name].size for name in names or self.common]
        return classification.estimate(sites, sizes)

    def described(self, by_site: BySite, names: Sequence[str] = ()) -> dict[str, Any]:
        if self.members.spec.target:
            sites: list[Any] = [by_site[name] for name in names or self.common]
            return regression.describe(sites)
        return classification.describe(self.of(by_site, names))

    def shared(self, *scores: BySite) -> list[str]:
        return [site for site in self.common if all(site in by_site for by_site in scores)]

    def gap(self, first: BySite, second: BySite, names: Sequence[str] = ()) -> dict[str, Any]:
        names = names or self.shared(first, second)
        one, other = self.of(first, names), self.of(second, names)
        # Trees from sums are the pooled trees but for rounding, which can have a steady sign.
        alike = np.allclose(one.by_seed, other.by_seed, rtol=_ROUNDING, atol=0)
        return paired(one, replace(other, by_seed=one.by_seed) if alike else other)

    def tested(self, gaps: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        return corrected(gaps, lower_is_better=bool(self.members.spec.target))

    def rows(self, name: dict[str, Any], by_site: BySite) -> list[dict[str, Any]]:
        return [
            name | {"site": site} | self.described(by_site, [site]) | self._details(scores)
            for site, scores in by_site.items()
        ]

    def _details(self, scores: Scores) -> dict[str, Any]:
        if not isinstance(scores, classification.ClassifierScores):
            return {}
        labels, matrix = self.members.spec.labels, scores.confusion
        return {
            **scores.model_dump(include={"accuracy", "uar", "confusion", "one_label", "thin"}),
            "classes": matrix and classification.per_class(matrix, labels),
        }


def assemble(config: Config, members: Members, found: Findings) -> dict[str, Any]:
    spec, described, sites = members.spec, members.described, members.cohort
    scores = {arm: outcome.scores for arm, outcome in found.outcomes.items()}
    common = [site for site in described if all(site in by_site for by_site in scores.values())]
    if not common:
        raise RunError("No site scored every model. One needs both train and test speakers.")
    means, baselines = _Means(members, common), dict[str, dict[str, Scores]]()
    for site, reply in found.baselines.items():
        for name, own in reply.scores.items():
            baselines.setdefault(name, {})[site] = own
    # A site may have no ages or no training rows. A baseline is then tested at the others.
    tested = {name: by_site for name, by_site in baselines.items() if set(common) & set(by_site)}
    best: dict[Paradigm, BySite] = {paradigm: scores[arm] for paradigm, arm in found.chosen.items()}
    main = next(name for name in (*_JOINING, "local", "centralised") if name in best)

    def against_others(paradigm: Paradigm) -> dict[str, dict[str, Any]]:
        others = {str(name): m for name, m in best.items() if name != paradigm} | tested
        return means.tested({name: means.gap(best[paradigm], m) for name, m in others.items()})

    def unless_main(arm: Arm | None) -> dict[str, dict[str, Any]]:
        return against_others(arm.paradigm) if arm and arm.paradigm != main else {}

    gains = {
        name: {site: means.gap(best[name], best["local"], [site]) for site in common}
        for name in _JOINING
        if name in best and "local" in best
    }
    twins = {
        str(arm): means.gap(scores[arm], scores[alone])
        for arm in scores
        if arm.paradigm in _JOINING and (alone := arm._replace(paradigm="local")) in scores
    }
    return {
        "task": "screening",
        "synthetic": any(site_data.synthetic for site_data in described.values()),
        "labels": spec.labels,
        "target": spec.target or None,
        "transcripts": spec.transcripts,
        "results": [
            r for arm, by_site in scores.items() for r in means.rows(arm._asdict(), by_site)
        ],
        "overall": [
            arm._asdict() | means.described(scores[arm]) | _tuning(arm, found.tuned[arm], config)
            for arm in scores
        ],
        "baselines": [r for n, m in baselines.items() for r in means.rows({"baseline": n}, m)],
        "baselines_overall": {
            name: means.described(m, means.shared(m)) for name, m in tested.items()
        },
        "chosen": {paradigm: arm._asdict() for paradigm, arm in found.chosen.items()},
        "reference": main,
        "comparisons": against_others(main),
        "exported_comparisons": unless_main(found.shared),
        "kept_comparisons": unless_main(found.own),
        "against_local": [
            dict(zip(Arm._fields, name.split("/"), strict=True)) | entry
            for name, entry in means.tested(twins).items()
        ],
        "site_gains": {name: means.tested(by_site) for name, by_site in gains.items()},
        "exported": found.shared and found.shared._asdict(),
        "kept_at_sites": found.own and found.own._asdict(),
        "importance": [
            arm._asdict() | {"site": site, "values": _named(arm, values)}
            for arm, outcome in found.outcomes.items()
            for site, values in outcome.importance.items()
        ],
        "clinical": {
            arm.paradigm: _clinical(outcome, spec.labels)
            for arm, outcome in found.outcomes.items()
            if outcome.clinical
        },
        "leave_one_site_out": _left_out(means, found.left_out, best, tested),
        "shortcuts": _shortcuts(members, list(found.baselines.values())),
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


def _tuning(arm: Arm, tuned: Tuned, config: Config) -> dict[str, Any]:
    used = set(search.space(arm.model, arm.paradigm, not config.target))
    score = (
        {"cv_rmse": tuned.score and -tuned.score} if config.target else {"cv_macro_f1": tuned.score}
    )
    return score | {"settings": tuned.settings.model_dump(include=used)}


def _named(arm: Arm, values: list[float]) -> dict[str, float]:
    names = column_names(arm.features, len(values))
    return dict(sorted(zip(names, values, strict=True), key=lambda pair: -pair[1]))


def _clinical(outcome: Outcome, labels: list[str]) -> dict[str, Any]:
    shared = outcome.candidate.calibration
    return clinical.describe(outcome.clinical, labels) | {
        "calibrated": outcome.candidate.calibrate,
        "thresholds": shared and dict(zip(labels, shared.thresholds, strict=True)),
    }


def _left_out(
    means: _Means, away: BySite, best: Mapping[Paradigm, BySite], baselines: Mapping[str, BySite]
) -> dict[str, Any] | None:
    if not (names := means.shared(away)):
        return None
    others = {"federated": best["federated"], **baselines}
    gaps = {name: means.gap(away, m) for name, m in others.items() if means.shared(away, m)}
    return {
        "overall": means.described(away, names),
        "sites": {site: means.described(away, [site]) for site in away},
        "comparisons": means.tested(gaps),
    }


def _shortcuts(members: Members, replies: list[EvaluateBaselinesReply]) -> dict[str, Any]:
    if members.spec.target:
        own = (
            parts[scaler_part(members.spec.feature_sets[0])] for parts in members.moments.values()
        )
        people = sum(site_data.splits["train"].speakers for site_data in members.described.values())
        site = shortcuts.site_with_scores(np.array([[*m["count"], *m[SCORE]] for m in own]), people)
    else:
        held = (site_data.labels for site_data in members.described.values() if site_data.labels)
        counts = [[own.get(label, 0) for label in members.spec.labels] for own in held]
        site = shortcuts.site_with_labels(np.array(counts))
    found = {"site": [site] if site else []}
    for reply in replies:
        for name, association in reply.associations.items():
            found.setdefault(name, []).append(association)
    return {name: shortcuts.describe(sites) for name, sites in found.items() if sites}
