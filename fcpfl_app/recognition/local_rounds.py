"""Rounds of training on one machine, from a saved model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count

from fcpfl_app.base import seeds
from fcpfl_app.base.errors import InputError
from fcpfl_app.base.values import Floats, Weights
from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.recognition import training
from fcpfl_app.recognition.layout import Layout
from fcpfl_app.recognition.routing import memberships
from fcpfl_app.speech.recogniser import Recogniser
from fcpfl_app.speech.runner import Runner
from fcpfl_app.speech.spec import AdaptationSpec

PATIENCE = 2  # rounds without a gain on dev, after which training stops
Say = Callable[[str], None]
Networks = Sequence[Weights]


@dataclass(frozen=True)
class Rounds:
    most: int
    patience: int | None = None  # rounds without a gain on dev that end training. None runs all.


def routed(runner: Runner, layout: Layout, train: Sequence[Utterance]) -> Floats:
    """Each utterance's weight in each cluster."""
    return layout.training_weights(memberships(runner, layout.router, [u.clip for u in train]))


def check_routed(weights: Floats, train: Sequence[Utterance]) -> None:
    if not weights.any():
        raise InputError(
            f"No train utterance in {train[0].row.manifest} reaches the model's membership "
            "threshold, so nothing would be trained. Add recordings, or start from another model."
        )


def each_round(
    runner: Runner,
    layout: Layout,
    networks: Networks,
    train: Sequence[Utterance],
    weights: Floats,
    spec: AdaptationSpec,
    say: Say,
) -> Iterator[Networks]:
    """The model after round 1, 2 and so on, without end."""
    recipe = spec.training
    for number in count(1):
        networks = list(networks)
        for cluster, start in enumerate(networks):
            column, mix = layout.for_network(weights, cluster)
            examples = training.examples_of(runner, train, column, recipe.trim_silence, mix)
            doing = f"training on {len(examples)} utterances" if examples else "keeps its model"
            which = f", cluster {cluster + 1} of {len(networks)}" * (len(networks) > 1)
            say(f"Round {number}{which}: {doing}")
            if examples:
                seed = seeds.derive(spec.seed, "adapt", cluster, *[number] * (number > 1))
                trainable = _trainable(runner.recogniser, start, seed)
                trained = training.train(runner.recogniser, trainable, examples, recipe, seed)
                networks[cluster] = trained.weights
        yield networks


def _trainable(recogniser: Recogniser, model: Weights, seed: int) -> Weights:
    """An adapter that was never trained has two zero factors, and so no gradient."""
    fresh = recogniser.initial_weights(seed)
    return {k: fresh[k] if "lora_A" in k and not v.any() else v for k, v in model.items()}
