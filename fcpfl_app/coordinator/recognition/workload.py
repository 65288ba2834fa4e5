"""How much work a study has left, in forward passes over a second of audio."""

from collections.abc import Hashable, Mapping, Sequence

from fcpfl_app.config.keys import Config
from fcpfl_app.coordinator.recognition.preparation import Preparation
from fcpfl_app.coordinator.recognition.trial import Trial
from fcpfl_app.protocol.messages import Split
from fcpfl_app.protocol.recognition import DescribeDataReply

# Rough costs, relative to a pass through all the transformer's layers.
_CONVOLUTIONS, _TRAINING, _TRIMMED, _FUZZY = 1.0, 2.4, 0.85, 4 / 3
_OWN_ROUNDS = 4  # a guess at how many an own part takes
_SPLITS: tuple[Split, ...] = ("train", "dev", "test")


def remaining(
    trials: Sequence[Trial],
    preparation: Preparation,
    config: Config,
    data: Mapping[str, DescribeDataReply],
    own_seconds: float,
    layers: int,
    to_personalise: Sequence[str],
) -> dict[Hashable, float]:
    """`to_personalise` holds the labels of the personalised methods that are still to be made."""
    train, dev, test = (sum(c.splits[s].seconds for c in data.values()) for s in _SPLITS)
    upper = 1 - config.frozen_layers / layers
    lower = _CONVOLUTIONS + 1 - upper
    kept = 1 - trials[0].plan.recipe.layer_drop
    epoch = upper * _TRAINING * (_TRIMMED if config.trim_silence else 1) * kept
    work: dict[Hashable, float] = {}
    for trial in trials:
        method, state = trial.plan.method, trial.store.state()
        rounds, done = trial.rounds, state.round if state else 0
        if trial.finished():
            continue
        spread = _FUZZY if method.routing == "fuzzy" else 1.0
        if method.training != "none":
            work[trial.label, "test"] = test * upper * spread
        routes = method.routing in ("hard", "fuzzy")
        if not state:  # features may need the whole backbone, as the pre-trained score does
            heard = train + dev + test if routes else test
            cost = (train + dev + test) * lower + heard * upper
            work["site speech"] = max(work.get("site speech", 0), cost)
        warm = preparation.warm_up_store(trial.plan)
        if method.training != "none" and not warm.state():
            if method.warms_up:
                work["own speech"] = own_seconds * lower
                work[warm.folder] = own_seconds * epoch * config.warmup_epochs
            for number in range(1, preparation.warm_up_epochs(trial.plan) * (not own_seconds) + 1):
                work[warm.folder / "at-sites", number] = train * epoch
            work[warm.folder, "dev"] = dev * upper
        if routes and not state:
            work["clusters"] = own_seconds * upper
        copies = (
            (3 if config.clusters == "auto" else config.clusters) if method.trains_on_all else 1
        )
        for number in range(done + 1, rounds + 1):
            epochs = config.local_epochs + trial.plan.head_start * (number == 1)
            heard = train * config.site_fraction * epochs * spread * copies
            work[trial.label, "train", number] = heard * epoch
            work[trial.label, "dev", number] = dev * upper * spread
    fits = (1 + (config.personalise == "patient")) * min(config.max_rounds, _OWN_ROUNDS)
    for label in to_personalise:
        work[label], work[label, "test"] = fits * (train * epoch + 2 * dev * upper), test * upper
    return work


def unshared(work: Mapping[Hashable, float], trials: Sequence[Trial]) -> float:
    """The part that another study on the same data would have to do again."""
    labels = {trial.label for trial in trials if trial.plan.method.training != "none"}
    return sum(cost for key, cost in work.items() if isinstance(key, tuple) and key[0] in labels)
