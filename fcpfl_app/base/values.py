"""Base types for values that are stored or sent."""

from typing import Annotated, Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field

Floats = NDArray[np.floating[Any]]
Weights = dict[str, Floats]
Features = dict[str, Floats]  # name to values: a vector for one utterance, a matrix for many

# Bounds for what comes from another machine. They are far beyond any real study.
LARGEST = 1_000_000
T = TypeVar("T")
Count = Annotated[int, Field(ge=1, le=LARGEST)]
Natural = Annotated[int, Field(ge=0, le=LARGEST)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Text = Annotated[str, Field(max_length=LARGEST)]
Items = Annotated[list[T], Field(max_length=LARGEST)]
Numbered = Annotated[dict[Natural, T], Field(max_length=LARGEST)]


class Value(BaseModel):
    """Immutable, validated on arrival, finite, and limited to its declared fields."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
