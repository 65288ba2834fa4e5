"""The coordinator's part in `xgboost-histogram`: XGBoost's trees, from summed histograms.

The rules are those of Chen and Guestrin (2016), with the library's default limits.
"""

import numpy as np

from fcpfl_app.base.values import Floats
from fcpfl_app.screening import forest
from fcpfl_app.screening.cases import Integers
from fcpfl_app.screening.forest import Forest
from fcpfl_app.screening.histograms import BINS, CLOSED
from fcpfl_app.screening.names import Settings

_LEAST_HESSIAN, _LEAST_GAIN = 1.0, 1e-6  # min_child_weight, and XGBoost's guard against rounding
_TIE = 1e-6  # relative. Rounding must not choose between features that split alike.


class Grower:
    """One model. Each step grows a tree for every output at once, a level at a time."""

    def __init__(self, settings: Settings, outputs: int) -> None:
        self.forest, self._settings, self._outputs = forest.empty(), settings, outputs
        self._begin()

    def _begin(self) -> None:
        self.splits: Integers = np.zeros((self._outputs, 0, 2), np.int32)
        self._leaves: Floats = np.zeros((self._outputs, 0))  # each node's margin, as a leaf

    @property
    def steps_done(self) -> int:
        return len(self.forest["size"]) // self._outputs

    def add(self, histogram: Floats) -> None:
        """Split the open level by the sites' sum, in the shape that `histograms.summed` gives."""
        running = np.cumsum(histogram, axis=-1, dtype=np.float64)
        whole, left = running[..., -1:], running[..., :-1]
        right = whole - left
        gain = self._worth(left) + self._worth(right) - self._worth(whole)
        gain[np.minimum(left[1], right[1]) < _LEAST_HESSIAN] = 0
        gain = gain.reshape(*gain.shape[:2], -1)
        most = gain.max(axis=-1)
        best = (gain >= most[..., None] * (1 - _TIE)).argmax(axis=-1)
        feature, last_bin = np.divmod(best, BINS - 1)
        chosen = (slice(None), *np.indices(best.shape), feature, last_bin)
        if not self._leaves.size:
            self._leaves = self._margin(whole[..., 0, 0])
        children = self._margin(np.stack([left[chosen], right[chosen]], axis=-1))
        self._leaves = np.hstack([self._leaves, children.reshape(self._outputs, -1)])
        level = np.stack([np.where(most > _LEAST_GAIN, feature, CLOSED), last_bin + 1], axis=-1)
        self.splits = np.hstack([self.splits, level.astype(np.int32)])
        deepest = level.shape[1] == 2 ** (self._settings.max_depth - 1)
        if deepest or (level[..., 0] == CLOSED).all():
            trees = [self._tree(output) for output in range(self._outputs)]
            self.forest = forest.merge([self.forest, *trees], [1.0] * (1 + len(trees)))
            self._begin()

    def _worth(self, sums: Floats) -> Floats:
        return np.asarray(np.square(sums[0]) / (sums[1] + self._settings.reg_lambda))

    def _margin(self, sums: Floats) -> Floats:
        step = -self._settings.learning_rate * sums[0] / (sums[1] + self._settings.reg_lambda)
        return np.where(sums[1] < _LEAST_HESSIAN, 0, step)

    def _tree(self, output: int) -> Forest:
        splits, reached, nodes = self.splits[output].tolist(), [0], []
        for at, place in enumerate(reached):  # it grows as splits are met
            feature, threshold = splits[place] if place < len(splits) else (CLOSED, 0)
            if feature == CLOSED:
                nodes.append((CLOSED, self._leaves[output, place], 0, 0))
            else:
                nodes.append((feature, threshold, len(reached) - at, len(reached) - at + 1))
                reached += [2 * place + 1, 2 * place + 2]
        columns = [*zip(*nodes, strict=True), [len(nodes)], [output]]
        return {n: np.array(c, forest.TYPES[n]) for n, c in zip(forest.TYPES, columns, strict=True)}
