"""Leave-one-speaker-out: a study for each speaker, which never hears them, and the pooled score."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from fcpfl_app.base.errors import InputError
from fcpfl_app.config.keys import Config
from fcpfl_app.coordinator import run_folder
from fcpfl_app.coordinator.nodes import NodeDirectory
from fcpfl_app.coordinator.recognition import inputs
from fcpfl_app.coordinator.recognition.checkpoints import State
from fcpfl_app.coordinator.recognition.results import Outcome
from fcpfl_app.coordinator.recognition.study import Study
from fcpfl_app.corpus.splits import grouped, people_at_sites
from fcpfl_app.corpus.summary import Amount
from fcpfl_app.metrics.counts import ErrorCounts, pool
from fcpfl_app.protocol.recognition import EvaluateReply
from fcpfl_app.recognition.method import Catalogue

Name = TypeVar("Name", bound=str)


def run(nodes: NodeDirectory, config: Config, catalogue: Catalogue) -> tuple[Study, dict[str, Any]]:
    """The first fold's study, whose model is exported, and the results of all the folds."""
    progress, folder = nodes.progress, Path(config.out)
    rows = inputs.given_rows(config)
    count = len(people_at_sites(rows, config.seed))
    studies: list[Study] = []
    protocols = []
    for fold in range(count):
        own = config.model_copy(update={"out": str(folder / "folds" / str(fold + 1))})
        study = Study(nodes, own, catalogue, fold=fold)
        if not study.has_test_words:
            progress.say(f"Fold {fold + 1} of {count} is left out: its speaker has no usable text")
            continue
        progress.say(f"Fold {fold + 1} of {count}")
        run_folder.save_config(folder, config)
        protocols.append(study.run(count - fold - 1, announce=not studies)["protocol"])
        studies.append(study)
    if not studies:
        raise InputError(
            f"{rows[0].manifest} has no speaker with usable words to test. Run `fcpfl check` on it."
        )
    first = studies[0]
    found = first.assemble(
        {name: _pooled([s.outcomes[name] for s in studies]) for name in first.outcomes}
    )
    protocol = found["protocol"] | _protocol(protocols)
    synthetic = any(row.synthetic for row in rows)
    return first, found | {"protocol": protocol, "config": config.values(), "synthetic": synthetic}


def _pooled(outcomes: Sequence[Outcome]) -> Outcome:
    """The rounds and the clusters stay those of the first fold."""
    by_seed = zip(*(outcome.states for outcome in outcomes), strict=True)
    return replace(outcomes[0], states=[_state(states) for states in by_seed])


def _state(states: Sequence[State]) -> State:
    replies = [reply for state in states for reply in (state.test or {}).values() if reply.total]
    by_site = grouped(sorted(replies, key=lambda reply: reply.site), lambda reply: reply.site)
    costs = {
        name: sum(getattr(state, name) for state in states)
        for name in ("seconds", "bytes_up", "bytes_down")
    }
    return states[0].model_copy(
        update={"test": {own[0].site: _reply(own) for own in by_site}} | costs
    )


def _reply(replies: Sequence[EvaluateReply]) -> EvaluateReply:
    first = replies[0]
    return EvaluateReply(
        site=first.site,
        total=pool(reply.total for reply in replies if reply.total),
        greedy=pool(reply.greedy for reply in replies if reply.greedy) if first.greedy else None,
        groups={column: _by_name([r.groups[column] for r in replies]) for column in first.groups},
        prompts=_by_name([reply.prompts or {} for reply in replies]),
    )


def _by_name(parts: Sequence[Mapping[Name, ErrorCounts]]) -> dict[Name, ErrorCounts]:
    names = sorted({name for part in parts for name in part})
    return {name: pool(part[name] for part in parts if name in part) for name in names}


def _protocol(protocols: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Every fold's test speech, beside the first fold's train and dev speech."""
    sites: dict[str, Any] = {}
    for name in sorted({name for protocol in protocols for name in protocol["sites"]}):
        own = [protocol["sites"][name] for protocol in protocols if name in protocol["sites"]]
        splits = own[0]["splits"]
        if name not in protocols[0]["sites"]:  # there, the coordinator held all its speakers
            splits = dict.fromkeys(splits, Amount().model_dump())
        test = {
            key: sum(site["splits"]["test"][key] for site in own) for key in Amount.model_fields
        }
        sites[name] = own[0] | {"splits": splits | {"test": test}}
    tested = [
        sum(s["splits"]["test"]["utterances"] for s in p["sites"].values()) for p in protocols
    ]
    seen = sum(n * p["seen_text_share"] for n, p in zip(tested, protocols, strict=True))
    return {
        "sites": sites,
        "seen_text_share": seen / sum(tested),
        "exchanges": sum(protocol["exchanges"] for protocol in protocols),
        "folds": len(protocols),
    }
