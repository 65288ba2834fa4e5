"""The models behind one interface, so that one loop serves every paradigm."""

from collections.abc import Sequence
from typing import Protocol

from fcpfl_app.base.values import Floats, Weights
from fcpfl_app.privacy import release
from fcpfl_app.privacy.minimum import NO_MINIMUM, SpeakerMinimum
from fcpfl_app.screening.boosting import BinnedBoosting, Boosting
from fcpfl_app.screening.cases import Cases
from fcpfl_app.screening.mlp import Mlp
from fcpfl_app.screening.names import Model, Settings


class Learner(Protocol):
    def start(self, settings: Settings, width: int, classes: int, seed: int) -> Weights: ...

    def steps_in_round(self, settings: Settings, number: int) -> int: ...

    def train(
        self,
        model: Weights,
        cases: Cases,
        settings: Settings,
        steps: int,
        seed: int,
        minimum: SpeakerMinimum,
    ) -> Weights:
        """An update, in which no number rests on too few speakers."""

    def accepts(
        self, update: Weights, model: Weights, width: int, classes: int, steps: int
    ) -> bool: ...

    def merge(self, model: Weights, updates: Sequence[Weights]) -> Weights:
        """Each update has its weight among its arrays."""

    def margins(self, model: Weights, values: Floats, classes: int) -> Floats: ...


LEARNERS: dict[Model, Learner] = {
    "xgboost": Boosting(),
    "mlp": Mlp(),
    "xgboost-histogram": BinnedBoosting(),
}


def train_alone(model: Weights, cases: Cases, settings: Settings, steps: int, seed: int) -> Weights:
    """For a model that stays at its site."""
    if not steps or not len(cases.labels):
        return model
    learner = LEARNERS[settings.model]
    trained = learner.train(model, cases, settings, steps, seed, NO_MINIMUM)
    return learner.merge(model, [release.weighted(trained, 1)])
