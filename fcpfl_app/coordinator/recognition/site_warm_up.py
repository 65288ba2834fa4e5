"""The sites stand in for a coordinator that holds no speech: they give sums, and a warm-up."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from fcpfl_app.base import seeds
from fcpfl_app.base.values import Weights
from fcpfl_app.clustering.exchanges import Ask
from fcpfl_app.clustering.queries import Arrays, QueryBatch, conforms
from fcpfl_app.clustering.router import Router
from fcpfl_app.coordinator.cohort import Cohort
from fcpfl_app.coordinator.progress import Progress
from fcpfl_app.coordinator.recognition.checkpoints import Checkpoints, Round, State
from fcpfl_app.coordinator.recognition.enrolment import Enrolment
from fcpfl_app.coordinator.recognition.strategy import FcpflStrategy, Plan
from fcpfl_app.protocol.messages import Add, Envelope, RecognitionSpec, Sums, Usage
from fcpfl_app.recognition.method import Method

_WARM_UP = Method("warm-up", "One model; sites count by their utterances")
T = TypeVar("T")


class _SiteLostError(Exception):
    pass


def from_sums(
    sites: Cohort, setting: RecognitionSpec, fit: Callable[[Ask], T], say: Callable[[str], None]
) -> T:
    """Sums over different sites do not compare, so the fit starts again when one drops out."""
    cohort, heard = sites.present(), set[str]()

    def ask(question: QueryBatch, given: Arrays) -> Arrays:
        tasks = [
            Envelope(Add(site=s, setting=setting, question=question), {0: given}) for s in cohort
        ]
        sites.sidelined = set(sites.names) - set(cohort)
        replies = sites.exchange(tasks, Sums, partial(_misfit, question))
        if list(replies) != cohort:
            cohort[:] = replies
            raise _SiteLostError
        heard.update(s for s, r in replies.items() if any(a.any() for a in r.models[0].values()))
        return {
            name: np.sum([reply.models[0][name] for reply in replies.values()], axis=0)
            for name in question.wanted
        }

    while True:
        try:
            fitted = fit(ask)
            for site in sorted(set(cohort) - heard):
                say(f"{site}: too few speakers stand behind its sums, so it sent only zeros")
            return fitted
        except _SiteLostError:
            continue
        finally:
            sites.sidelined = set()


def _misfit(question: QueryBatch, envelope: Envelope[Sums]) -> str | None:
    sound = conforms(envelope.models.get(0, {}), question.wanted)
    return None if sound else "sums that are misshapen or not finite"


def warm_up(
    members: Enrolment,
    plan: Plan,
    start: Weights,
    epochs: int,
    store: Checkpoints,
    progress: Progress,
) -> tuple[State, Weights]:
    """One round of weighted averaging for each epoch. `store` keeps the rounds so far."""
    sites, state = members.sites, store.state() or State()
    counts = {name: site.splits["train"].utterances for name, site in members.census.items()}
    usage = {
        name: Usage(site=name, weights=[n], members=[n], stable=n, boundary=0, unused=0)
        for name, n in counts.items()
    }
    shared = replace(
        plan,
        method=_WARM_UP,
        recipe=plan.recipe.model_copy(update={"epochs": 1, "proximal": 0.0}),
        site_fraction=1.0,
        seed=seeds.derive(plan.seed, "warm-up"),
    )
    models, slots = store.models() if state.round else [start], {name: [0] for name in usage}
    strategy = FcpflStrategy(sites, shared, Router(), usage, models, slots, _WARM_UP.name)
    for number in range(state.round + 1, epochs + 1):
        before, activity = sites.meter(), f"Warming up at the sites: round {number} of {epochs}"
        with progress.step((store.folder, number), activity):
            history = [Round(round=0, loss=strategy.train_round(number), dev_wer=None)]
        state = state.spent(before, sites.meter(), round=number, history=history)
        store.save(state, strategy.models)
    return state.model_copy(update={"round": 0}), strategy.models[0]
