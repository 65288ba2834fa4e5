"""Base types for values that are stored or sent."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

Floats = NDArray[np.floating[Any]]
Weights = dict[str, Floats]


class Value(BaseModel):
    """Immutable, validated on arrival, and limited to its declared fields."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


Features = dict[str, Floats]  # name to values: a vector for one utterance, a matrix for many
