"""A classifier's trees in XGBoost's JSON format, with the scaling folded into them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fcpfl_app.base.values import Floats, Weights
from fcpfl_app.screening import scaling
from fcpfl_app.screening.boosting import Boosting
from fcpfl_app.screening.forest import Forest

_NO_PARENT = 2**31 - 1
_FARTHEST = float(np.finfo(np.float32).max)


def _conditions(trees: Forest, learner: Boosting, scaler: Weights) -> Floats:
    """A split's threshold in the feature's own unit, or a leaf's margin in the score's."""
    scaled, columns = learner.boundary(trees["value"].astype(float)), trees["feature"]
    centre = 0.0 if "axes" in scaler else scaler["mean"][columns]
    exact = centre + scaler["deviation"][columns] * np.clip(scaled, -1e6, 1e6)
    # XGBoost goes left below its threshold, and in single precision.
    near = exact.astype(np.float32)
    thresholds = np.where(near > exact, near, np.nextafter(near, np.float32(np.inf)))
    thresholds[scaled >= scaling.LIMIT] = _FARTHEST  # the scaling clips what lies beyond
    thresholds[scaled < -scaling.LIMIT] = -_FARTHEST
    unit = scaler[scaling.SCORE][1] if scaling.SCORE in scaler else 1
    return np.where(columns < 0, trees["value"] * unit, thresholds)


def _tree(number: int, nodes: Forest, width: int) -> dict[str, Any]:
    size, inner = len(nodes["value"]), nodes["feature"] >= 0
    places, parents = np.arange(size), np.full(size, _NO_PARENT)
    left, right = (np.where(inner, places + nodes[side], -1) for side in ("left", "right"))
    parents[left[inner]] = parents[right[inner]] = places[inner]
    sizes = {"num_deleted": 0, "num_feature": width, "num_nodes": size, "size_leaf_vector": 1}
    return {
        "id": number,
        "tree_param": {key: str(value) for key, value in sizes.items()},
        "left_children": left.tolist(),
        "right_children": right.tolist(),
        "parents": parents.tolist(),
        "split_indices": np.maximum(nodes["feature"], 0).tolist(),
        "split_conditions": nodes["value"].astype(float).tolist(),
        "base_weights": np.where(inner, 0.0, nodes["value"]).tolist(),
        **{key: [0] * size for key in ("split_type", "default_left")},
        # A federation never learns these two.
        **{key: [0.0] * size for key in ("loss_changes", "sum_hessian")},
        **{f"categories{key}": [] for key in ("", "_nodes", "_segments", "_sizes")},
    }


def document(
    trees: Forest, learner: Boosting, scaler: Weights, labels: int, names: Sequence[str]
) -> dict[str, Any]:
    """With no `labels`, it predicts a score."""
    count, ends = len(trees["size"]), np.cumsum(trees["size"])
    nodes = {key: trees[key] for key in ("feature", "left", "right")}
    nodes["value"] = _conditions(trees, learner, scaler)
    model = {
        "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": str(count)},
        "iteration_indptr": list(range(0, count + 1, max(1, labels))),
        "tree_info": trees["label"].tolist(),
        "trees": [
            _tree(number, {key: all[end - size : end] for key, all in nodes.items()}, len(names))
            for number, (size, end) in enumerate(zip(trees["size"], ends, strict=True))
        ],
    }
    objective = {"name": "reg:squarederror", "reg_loss_param": {"scale_pos_weight": "1"}}
    if labels:
        objective = {
            "name": "multi:softprob",
            "softmax_multiclass_param": {"num_class": str(labels)},
        }
    start = 0.0 if labels else float(scaler[scaling.SCORE][0])
    sizes = {"num_class": labels, "num_feature": len(names), "num_target": 1}
    settings = {"base_score": start, "boost_from_average": 0, **sizes}
    return {
        "version": [3, 0, 0],
        "learner": {
            "attributes": {},
            "feature_names": list(names),
            "feature_types": ["float"] * len(names),
            "gradient_booster": {"name": "gbtree", "model": model},
            "learner_model_param": {key: str(value) for key, value in settings.items()},
            "objective": objective,
        },
    }
