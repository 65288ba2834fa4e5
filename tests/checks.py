import numpy as np


def distance(first, second):
    """Between two lists of models."""
    assert [m.keys() for m in first] == [m.keys() for m in second]
    assert first
    pairs = zip(first, second, strict=True)
    return float(np.sqrt(sum(np.square(a[k] - b[k]).sum() for a, b in pairs for k in a)))
