"""XGBoost, federated by bagging: each site adds trees to the shared model's margins."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from fcpfl_app.base.values import Floats
from fcpfl_app.privacy import aggregation
from fcpfl_app.privacy.minimum import NO_MINIMUM, SpeakerMinimum
from fcpfl_app.screening import forest, histograms, scaling
from fcpfl_app.screening.cases import Cases
from fcpfl_app.screening.forest import Forest
from fcpfl_app.screening.names import Settings

# XGBoost takes its thresholds from the data. Without a grid, each would be one recording's value.
_GRID = 16  # steps per standard deviation


def on_grid(values: Floats) -> Floats:
    return np.asarray(np.round(values * _GRID), np.float32)


def parameters(settings: Settings, classes: int, seed: int) -> dict[str, Any]:
    # Softmax for two classes too, so that there is one merge.
    of_labels = {"objective": "multi:softprob", "num_class": classes}
    return {
        **(of_labels if classes > 1 else {"objective": "reg:squarederror"}),
        "base_score": 0.0,
        "tree_method": "hist",
        "max_bin": round(2 * scaling.LIMIT * _GRID) + 2,
        "eta": settings.learning_rate,
        "nthread": 1,
        "seed": seed,
        **settings.model_dump(include={"colsample_bytree", "max_depth", "reg_lambda", "subsample"}),
    }


def flatten(booster: Any, eta: float) -> tuple[Forest, Floats]:
    """A booster's trees, and the margin that each node would have as a leaf."""
    model = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]

    def joined(key: str) -> Floats:
        return np.array([value for tree in model["trees"] for value in tree[key]])

    sizes = [len(tree["left_children"]) for tree in model["trees"]]
    place = np.concatenate([np.arange(size) for size in sizes])
    left, right = joined("left_children"), joined("right_children")
    arrays = {
        "feature": np.where(left < 0, -1, joined("split_indices")),
        "value": joined("split_conditions"),
        "left": np.where(left < 0, 0, left - place),
        "right": np.where(left < 0, 0, right - place),
        "size": sizes,
        "label": model["tree_info"],
    }
    trees = {name: np.asarray(array, forest.TYPES[name]) for name, array in arrays.items()}
    return trees, eta * joined("base_weights")


class Boosting:
    def rounded(self, values: Floats) -> Floats:
        """The features as the trees' thresholds count them."""
        return on_grid(values)

    def boundary(self, thresholds: Floats) -> Floats:
        """The greatest scaled feature that is rounded to below each threshold."""
        return np.asarray((np.ceil(thresholds) - 0.5) / _GRID)

    def start(self, settings: Settings, width: int, classes: int, seed: int) -> Forest:
        return forest.empty()

    def steps_in_round(self, settings: Settings, number: int) -> int:
        """The steps are spread over the rounds, so that every paradigm boosts as far."""
        steps, rounds = settings.steps, settings.rounds
        return steps * (number + 1) // rounds - steps * number // rounds

    def train(
        self,
        model: Forest,
        cases: Cases,
        settings: Settings,
        steps: int,
        seed: int,
        minimum: SpeakerMinimum,
    ) -> Forest:
        import xgboost

        values = self.rounded(cases.values)
        data = xgboost.DMatrix(
            values,
            cases.labels if cases.scores is None else cases.scores,
            weight=cases.weights(settings.class_weight_exponent),
            base_margin=forest.margins(model, values, cases.classes),
            nthread=1,
        )
        booster = xgboost.train(parameters(settings, cases.classes, seed), data, steps)
        trees, as_leaves = flatten(booster, settings.learning_rate)
        if minimum == NO_MINIMUM:
            return trees
        return forest.prune(trees, as_leaves, values, cases.speakers, minimum)

    def accepts(self, update: Forest, model: Forest, width: int, classes: int, steps: int) -> bool:
        return forest.sound(update, width, classes) and len(update["size"]) == steps * classes

    def merge(self, model: Forest, updates: Sequence[Forest]) -> Forest:
        """Bagging joins the sites' trees and adds nothing up, so it needs their single replies.

        The shares sum to one, so that K sites take one step and not K.
        """
        sizes = list(map(aggregation.weight_of, updates))
        return forest.merge([model, *updates], [1.0, *(size / sum(sizes) for size in sizes)])

    def margins(self, model: Forest, values: Floats, classes: int) -> Floats:
        return forest.margins(model, self.rounded(values), classes)


class BinnedBoosting(Boosting):
    """`xgboost-histogram` where the rows are in one place. Elsewhere `growing` does the same."""

    def rounded(self, values: Floats) -> Floats:
        return histograms.binned(values).astype(np.float32)

    def boundary(self, thresholds: Floats) -> Floats:
        edges = np.r_[-np.inf, histograms.EDGES, np.inf]
        return np.asarray(edges[np.clip(np.ceil(thresholds), 0, histograms.BINS).astype(int)])
