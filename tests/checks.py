import json
import os
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file


def distance(first, second):
    """Between two lists of models."""
    assert [m.keys() for m in first] == [m.keys() for m in second]
    assert first
    pairs = zip(first, second, strict=True)
    return float(np.sqrt(sum(np.square(a[k] - b[k]).sum() for a, b in pairs for k in a)))


def kept_at(site, run):
    """The model in a hospital's own copy of a run, under the default `records`."""
    identity = json.loads((run.folder / "federation.json").read_text())
    runs = Path(os.environ["XDG_STATE_HOME"]) / "fcpfl" / site / "runs"
    folder = runs / f"{identity['name']}-{identity['id']}" / "model"
    return [load_file(path) for path in sorted(folder.glob("model-*.safetensors"))]
