"""results.json, assembled from the sites' counts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from fcpfl_app.config.keys import Config
from fcpfl_app.coordinator import run_folder
from fcpfl_app.coordinator.cohort import Cohort
from fcpfl_app.coordinator.recognition.checkpoints import Round, State
from fcpfl_app.coordinator.recognition.decoder_choice import Chosen
from fcpfl_app.coordinator.recognition.inputs import Inputs
from fcpfl_app.coordinator.recognition.stopping import Verdict
from fcpfl_app.corpus import languages
from fcpfl_app.corpus.summary import amount
from fcpfl_app.features.names import UNITS
from fcpfl_app.metrics import intervals
from fcpfl_app.metrics.comparisons import family
from fcpfl_app.metrics.counts import ErrorCounts, pool
from fcpfl_app.metrics.intervals import describe
from fcpfl_app.metrics.results.recognition import ALONE
from fcpfl_app.protocol.recognition import DescribeDataReply
from fcpfl_app.recognition.method import FCPFL, FCPFL_PLUS, PRETRAINED, Method

_OF_A_SITE = {"splits", "left_out", "withheld", "withheld_groups", "dev_from_train"}
_MOSTLY = 0.5


@dataclass(frozen=True)
class Outcome:
    method: Method
    trained_as: str  # another method's name, if the two come to the same thing
    states: Sequence[State]  # one per seed
    verdicts: Sequence[Verdict]  # likewise
    personalised: Mapping[str, Any] | None = None  # if the sites added their own parts

    @property
    def sites(self) -> dict[str, list[ErrorCounts]]:
        found: dict[str, list[ErrorCounts]] = {}
        for state in self.states:
            for site, scores in (state.test or {}).items():
                if scores.total:
                    found.setdefault(site, []).append(scores.total)
        return found

    @property
    def overall(self) -> list[ErrorCounts]:
        return [pool(tallies) for tallies in zip(*self.sites.values(), strict=True)]

    @property
    def greedy(self) -> list[ErrorCounts]:
        """As `overall`, under greedy decoding. Only a study with beam search has it."""
        tests = (state.test or {} for state in self.states)
        return [pool(site.greedy for site in test.values() if site.greedy) for test in tests]

    @property
    def prompts(self) -> dict[str, list[ErrorCounts]]:
        """Nothing if any score is from an older checkpoint, which did not part them."""
        tests = [
            [s.prompts for s in (state.test or {}).values() if s.total] for state in self.states
        ]
        if any(None in test for test in tests):
            return {}
        return {
            kind: [pool(site[kind] for site in test if site and kind in site) for test in tests]
            for kind in sorted({kind for site in tests[0] for kind in site or {}})
        }

    @property
    def groups(self) -> dict[str, dict[str, list[ErrorCounts]]]:
        found: dict[str, dict[str, list[ErrorCounts]]] = {}
        for state in self.states:
            parts: dict[tuple[str, str], list[ErrorCounts]] = {}
            for scores in (state.test or {}).values():
                for column, groups in scores.groups.items():
                    for group, tally in groups.items():
                        parts.setdefault((column, group), []).append(tally)
            for (column, group), tallies in sorted(parts.items()):
                found.setdefault(column, {}).setdefault(group, []).append(pool(tallies))
        return found


def assemble(
    config: Config,
    inputs: Inputs,
    data: Mapping[str, DescribeDataReply],
    outcomes: Mapping[str, Outcome],
    main: str,
    sites: Cohort,
    chosen: Chosen,
) -> dict[str, Any]:
    uploaded = any(outcomes[main].states[0].files)  # only a run that format 1 began can have any
    stays = outcomes[main].method.sharing == "site" and not (sites.simulated or uploaded)
    metric = languages.lead_metric(language := inputs.backbone.language)
    unit = intervals.UNITS[metric]
    methods = {name: _method(outcome) for name, outcome in outcomes.items()}
    if chosen.decoder.kind != "greedy":
        methods = {name: methods[name] | more for name, more in _greedy(outcomes, unit).items()}
    methods = {name: methods[name] | more for name, more in _prompts(outcomes, unit).items()}
    tested, protocol = outcomes[main].states[0].test or {}, _protocol(config, inputs, data)
    heard = protocol["seen_speaker_share"] >= _MOSTLY
    recorded = all(tally.within for outcome in outcomes.values() for tally in outcome.overall)
    return {
        "task": "asr",
        "exported": main,
        "kept_at_sites": main if stays else None,
        "methods": methods,
        **_comparisons(outcomes, main, unit),
        "joining": _joining(outcomes, main, config.personalise, unit),
        "language": language,
        "lead_metric": metric,
        "decoder": _decoder(chosen),
        "lead_question": "these patients" if heard and recorded else "new patients",
        "protocol": {
            "simulated": sites.simulated,
            **protocol,
            "exchanges": sites.exchanges,
            "scored_sites": list(tested),
            "withheld_prompts": [site for site, reply in tested.items() if reply.prompts == {}],
        },
        "config": config.values(),
        "versions": run_folder.versions("flwr", "torch", "transformers"),
    }


def _decoder(chosen: Chosen) -> dict[str, Any]:
    return chosen.decoder.described | {"chosen_on_dev": chosen.on_dev}


def _greedy(outcomes: Mapping[str, Outcome], unit: int) -> dict[str, dict[str, Any]]:
    """What the decoder gains for each model, and what training gains without the decoder."""
    distinct = {outcome.trained_as: outcome for outcome in outcomes.values()}
    decoding = family({name: (o.overall, o.greedy) for name, o in distinct.items()}, unit)
    untrained = distinct.pop(PRETRAINED.name).greedy
    training = family({name: (o.greedy, untrained) for name, o in distinct.items()}, unit)
    return {
        name: {
            "greedy": describe(outcome.greedy),
            "decoder_gain": decoding[outcome.trained_as],
            "greedy_training_gain": training.get(outcome.trained_as),
        }
        for name, outcome in outcomes.items()
    }


def _prompts(outcomes: Mapping[str, Outcome], unit: int) -> dict[str, dict[str, Any]]:
    """The scores on seen and on unseen prompts, and what training gains on each."""
    distinct = {outcome.trained_as: outcome.prompts for outcome in outcomes.values()}
    trained = {name: parts for name, parts in distinct.items() if name != PRETRAINED.name}
    gains = {
        kind: family({n: (parts[kind], old) for n, parts in trained.items() if kind in parts}, unit)
        for kind, old in distinct[PRETRAINED.name].items()
    }
    return {
        name: {
            "prompts": {kind: describe(part) for kind, part in distinct[o.trained_as].items()},
            "prompt_gains": {
                k: tests[o.trained_as] for k, tests in gains.items() if o.trained_as in tests
            },
        }
        for name, o in outcomes.items()
    }


def _comparisons(outcomes: Mapping[str, Outcome], main: str, unit: int) -> dict[str, Any]:
    fuzzy = [method.name for method in (FCPFL_PLUS, FCPFL) if method.name in outcomes]
    reference = fuzzy[0] if fuzzy and main not in fuzzy else main
    apart = [name for name, outcome in outcomes.items() if outcome.method.sharing == "site"]
    apart = [name for name in apart if not outcomes[name].personalised]
    # `local` first, which is what this has always been.
    alone = max(apart, key=lambda name: outcomes[name].method.warms_up, default=None)
    against = {
        name: _against(outcomes, name, unit) for name in filter(None, [reference, alone, main])
    }
    gains = None
    if reference != PRETRAINED.name:
        basis = alone if alone and outcomes[reference].method.joins else PRETRAINED.name
        gains = _site_gains(outcomes, reference, basis, unit)
    return {"reference": reference, "comparisons": against, "site_gains": gains}


def _site_gains(
    outcomes: Mapping[str, Outcome], method: str, reference: str, unit: int
) -> dict[str, Any]:
    ours, theirs = outcomes[method].sites, outcomes[reference].sites
    sites = family({site: (ours[site], theirs[site]) for site in ours}, unit)
    return {"method": method, "reference": reference, "sites": sites}


def _joining(
    outcomes: Mapping[str, Outcome], main: str, personalise: str, unit: int
) -> dict[str, Any] | None:
    """The joined method is never picked by its test score, which would favour joining."""
    joined = next((name for name in (main, *outcomes) if outcomes[name].method.joins), None)
    if joined is None or ALONE not in outcomes:
        return None
    own = "" if personalise == "none" else f"+{personalise}"
    return _site_gains(outcomes, joined + own, ALONE + own, unit)


def _against(outcomes: Mapping[str, Outcome], reference: str, unit: int) -> dict[str, Any]:
    """A method that was trained once under two names is tested once."""
    base = outcomes[reference]
    others = {name: o for name, o in outcomes.items() if o.trained_as != base.trained_as}
    tested = family({o.trained_as: (o.overall, base.overall) for o in others.values()}, unit)
    return {
        name: tested[o.trained_as] | ({"same_as": o.trained_as} if o.trained_as != name else {})
        for name, o in others.items()
    }


def _method(outcome: Outcome) -> dict[str, Any]:
    states, overall = outcome.states, outcome.overall
    first, training = outcome.verdicts[0], outcome.method.training
    entry = {
        "summary": outcome.method.summary,
        "federated": outcome.method.joins,
        **describe(overall),
        "wer_by_seed": [describe([tally])["wer"] for tally in overall],
        "cer_by_seed": [describe([tally])["cer"] for tally in overall],
        **_dev_rates([verdict.best for verdict in outcome.verdicts]),
        "best_round": None if training == "none" else first.best.round,
        "stopped": first.stopped if training in ("federated", "pooled") else None,
        "sites": {site: describe(tallies) for site, tallies in outcome.sites.items()},
        "groups": {
            column: {group: describe(tallies) for group, tallies in groups.items()}
            for column, groups in outcome.groups.items()
        },
        "seconds": round(sum(state.seconds for state in states) / len(states), 1),
        "bytes_up": sum(state.bytes_up for state in states) // len(states),
        "bytes_down": sum(state.bytes_down for state in states) // len(states),
        "history": _history(states),
    }
    if outcome.personalised:
        entry["personalised"] = dict(outcome.personalised)
    if outcome.trained_as != outcome.method.name:
        entry["same_as"] = outcome.trained_as
    if states[0].clustering.router.blocks:
        entry["clustering"] = _clustering(states[0], outcome.method)
    return entry


def _history(states: Sequence[State]) -> list[dict[str, Any]]:
    """Each round's means over the seeds that reached it."""
    rounds = (list(filter(None, row)) for row in zip_longest(*(s.history for s in states)))
    return [
        {"round": row[0].round, "loss": _mean([entry.loss for entry in row]), **_dev_rates(row)}
        for row in rounds
    ]


def _dev_rates(entries: Sequence[Round]) -> dict[str, float | None]:
    return {
        "dev_wer": _mean([entry.dev_wer for entry in entries]),
        "dev_cer": _mean([entry.dev_cer for entry in entries]),
    }


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None


def _clustering(state: State, method: Method) -> dict[str, Any]:
    clustering, usage = (
        state.clustering,
        [state.summed_usage] if state.summed_usage else list(state.usage.values()),
    )
    router = clustering.router
    members = [sum(counts) for counts in zip(*(site.members for site in usage), strict=True)]
    kinds = {k: sum(getattr(site, k) for site in usage) for k in ("stable", "boundary", "unused")}
    return {
        "clusters": router.clusters,
        "blended": method.routing == "blended",
        "features": router.features,
        "fuzzifier": router.fuzzifier,
        "threshold": router.threshold if router.fuzzifier else None,
        "members": members,
        "mean_members": sum(members) / len(members),
        **kinds,
        "primary_valid_ratio": sum(kinds.values()) / sum(members) if any(members) else None,
        "site_weights": {name: site.weights for name, site in state.usage.items() if site.weights},
        "profiles": {
            name: {"unit": UNITS[name], "means": means}
            for name, means in clustering.profiles.items()
        },
        **clustering.model_dump(mode="json", include={"xie_beni", "selection"}),
    }


def _protocol(
    config: Config, inputs: Inputs, data: Mapping[str, DescribeDataReply]
) -> dict[str, Any]:
    # Real sites cannot compare texts or ids with one another, so each counts within its own.
    # Simulated ones count within all the training rows.
    texts = sum(site.seen_texts for site in data.values())
    voices = sum(site.seen_speakers for site in data.values())
    tested = sum(site.splits["test"].utterances for site in data.values())
    return {
        "split_by": config.split_by,
        "seen_text_share": texts / tested,
        "seen_speaker_share": voices / tested,
        "coordinator": amount(inputs.own).model_dump(),
        "sites": {name: site.model_dump(include=_OF_A_SITE) for name, site in data.items()},
    }
