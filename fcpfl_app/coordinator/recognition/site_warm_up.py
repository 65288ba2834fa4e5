"""The warm-up of a coordinator that holds no speech: rounds of one shared model at the sites."""

from dataclasses import replace

from flwr.app import ArrayRecord

from fcpfl_app.base import seeds
from fcpfl_app.base.values import Weights
from fcpfl_app.coordinator.progress import Progress
from fcpfl_app.coordinator.recognition.checkpoints import Checkpoints, Round, State
from fcpfl_app.coordinator.recognition.enrolment import Enrolment
from fcpfl_app.coordinator.recognition.model import FederatedModel
from fcpfl_app.coordinator.recognition.plans import Plan
from fcpfl_app.coordinator.recognition.setup import Setup
from fcpfl_app.coordinator.recognition.strategy import FcpflStrategy
from fcpfl_app.protocol.recognition import RouteReply
from fcpfl_app.recognition.layout import Layout
from fcpfl_app.recognition.method import Method

_WARM_UP = Method("warm-up", "One model; sites count by their utterances")


def warm_up(
    enrolment: Enrolment,
    plan: Plan,
    start: Weights,
    epochs: int,
    store: Checkpoints,
    progress: Progress,
) -> tuple[State, Weights]:
    """One round of weighted averaging for each epoch. `store` keeps the rounds so far."""
    cohort, layout, state = enrolment.cohort, Layout(), store.state() or State()
    counts = {name: site.splits["train"].utterances for name, site in enrolment.data.items()}
    shared = replace(
        plan,
        method=_WARM_UP,
        recipe=plan.recipe.model_copy(update={"epochs": 1, "proximal": 0.0}),
        site_fraction=1.0,
        server_momentum=0.0,
        seed=seeds.derive(plan.seed, "warm-up"),
    )
    setup = Setup(
        cohort,
        shared,
        layout,
        _WARM_UP.name,
        usage={
            name: RouteReply(site=name, weights=[n], members=[n], stable=n, boundary=0, unused=0)
            for name, n in counts.items()
        },
        rounds_done=state.round,
        scores_rounds=False,
        step=lambda _, number: progress.step(
            (store.folder, number), f"Warming up at the sites: round {number} of {epochs}"
        ),
    )
    strategy, before = FcpflStrategy(setup), cohort.meter()

    def save(server_round: int, arrays: ArrayRecord) -> None:
        nonlocal state, before
        if server_round:
            history = [Round(round=0, loss=strategy.loss, dev_wer=None)]
            state = state.spent(
                before, before := cohort.meter(), round=state.round + 1, history=history
            )
            store.save(state, FederatedModel.of_record(layout, arrays).networks())

    model = FederatedModel.starting_from(layout, store.weights() if state.round else start)
    strategy.start(cohort.grid, model.record(), epochs - state.round, evaluate_fn=save)
    return state.model_copy(update={"round": 0}), store.weights()
