"""Boosted trees as flat arrays, which can be checked on arrival and merged by joining them.

Per node: `feature` (-1 in a leaf), `value` (a threshold or a leaf's margin), and `left` and
`right`, counted from the node itself. Per tree: its `size`, and the `label` that it votes on.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fcpfl_app.base.values import Floats
from fcpfl_app.privacy.minimum import SpeakerMinimum
from fcpfl_app.screening.cases import Integers

Forest = dict[str, NDArray[Any]]
_NODE_ARRAYS = ("feature", "value", "left", "right")
TYPES = dict.fromkeys((*_NODE_ARRAYS, "size", "label"), "int32") | {"value": "float32"}


def empty() -> Forest:
    return {name: np.zeros(0, kind) for name, kind in TYPES.items()}


def _roots(forest: Forest) -> Integers:
    return np.asarray(np.cumsum(forest["size"]) - forest["size"])


def _walk(forest: Forest, values: Floats) -> Iterator[tuple[Integers, Integers]]:
    """Level by level, the rows and the nodes that they have reached."""
    rows = np.repeat(np.arange(len(values)), len(forest["size"]))
    nodes = np.tile(_roots(forest), len(values))
    while len(nodes):
        yield rows, nodes
        features = forest["feature"][nodes]
        inner = features >= 0
        rows, nodes = rows[inner], nodes[inner]
        below = values[rows, features[inner]] < forest["value"][nodes]
        nodes = nodes + np.where(below, forest["left"][nodes], forest["right"][nodes])


def margins(forest: Forest, values: Floats, classes: int) -> Floats:
    labels = np.repeat(forest["label"], forest["size"])
    votes = np.where(forest["feature"] < 0, forest["value"], 0)
    total = np.zeros(len(values) * classes)
    for rows, nodes in _walk(forest, values):
        total += np.bincount(rows * classes + labels[nodes], votes[nodes], len(total))
    return total.reshape(len(values), classes)


def merge(forests: Sequence[Forest], shares: Sequence[float]) -> Forest:
    """Every tree, with its class. The margins are the sum of each forest's times its share."""
    merged = {name: np.concatenate([forest[name] for forest in forests]) for name in TYPES}
    scale = np.repeat(shares, [len(forest["value"]) for forest in forests])
    merged["value"] = (merged["value"] * np.where(merged["feature"] < 0, scale, 1)).astype("f")
    return merged


def prune(
    forest: Forest, as_leaves: Floats, values: Floats, speakers: Integers, minimum: SpeakerMinimum
) -> Forest:
    """Undo each split that sets apart too few speakers. `as_leaves` is each node's own margin."""
    count, people = len(forest["value"]), int(speakers.max()) + 1
    visits = np.concatenate([nodes * people + speakers[r] for r, nodes in _walk(forest, values)])
    behind = np.bincount(np.unique(visits) // people, minlength=count)
    left, right = (np.arange(count) + forest[side] for side in ("left", "right"))
    splits = (forest["feature"] >= 0) & minimum.each_met(np.minimum(behind[left], behind[right]))
    kept, level = np.zeros(count, bool), _roots(forest)
    while len(level):
        kept[level] = True
        level = level[splits[level]]
        level = np.concatenate([left[level], right[level]])
    place = np.cumsum(kept) - 1
    nodes = {
        "feature": np.where(splits, forest["feature"], -1),
        "value": np.where(splits | (forest["feature"] < 0), forest["value"], as_leaves),
        "left": np.where(splits, place[left] - place, 0),
        "right": np.where(splits, place[right] - place, 0),
    }
    trees = {"size": np.add.reduceat(kept, _roots(forest), dtype=int), "label": forest["label"]}
    arrays = {name: array[kept] for name, array in nodes.items()} | trees
    return {name: array.astype(TYPES[name]) for name, array in arrays.items()}


def sound(forest: Forest, width: int, classes: int) -> bool:
    """Whether every path leads, within its own tree, to a leaf that holds a number."""
    kinds = {name: (array.dtype.name, array.ndim) for name, array in forest.items()}
    if kinds != {name: (kind, 1) for name, kind in TYPES.items()}:
        return False
    size, label = forest["size"], forest["label"]
    lengths = {len(forest[name]) for name in _NODE_ARRAYS}
    if len(size) != len(label) or (size < 1).any() or lengths != {size.sum()}:
        return False
    inner = forest["feature"] >= 0
    room = (np.repeat(np.cumsum(size), size) - np.arange(size.sum()))[inner]
    steps = np.array([forest["left"][inner], forest["right"][inner]])
    return bool(
        np.isfinite(forest["value"]).all()
        and (forest["feature"] < width).all()
        and ((label >= 0) & (label < classes)).all()
        and ((steps > 0) & (steps < room)).all()
    )
