"""The layout of a masked sum: every site's arrays as one vector of words, in one order."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from fcpfl_app.base.errors import RunError
from fcpfl_app.base.parts import Part
from fcpfl_app.base.values import Value, Weights
from fcpfl_app.privacy import fixed_point
from fcpfl_app.privacy.fixed_point import COARSE, FINE, Precision, Words

TOTALS = Part("shared", -1000)  # the numbers of a reply's own fields, such as its loss


class Term(Value):
    part: Part
    name: str
    shape: tuple[int, ...]
    fine: bool

    @property
    def precision(self) -> Precision:
        return FINE if self.fine else COARSE

    @property
    def words(self) -> int:
        return math.prod(self.shape) * self.precision.words


def length(terms: Sequence[Term]) -> int:
    """With a last word in which each site counts itself."""
    return sum(term.words for term in terms) + 1


def encode(terms: Sequence[Term], parts: Mapping[Part, Weights]) -> Words:
    """A part that is missing counts as zeros."""
    pieces = [
        fixed_point.encode(parts[term.part][term.name], term.precision)
        if term.part in parts
        else np.zeros(term.words, np.int64)
        for term in terms
    ]
    return np.concatenate([*pieces, np.ones(1, np.int64)])


def decode(terms: Sequence[Term], words: Words, sites: int) -> dict[Part, Weights]:
    if words[-1] != sites or not fixed_point.could_be_a_sum(words, sites):
        raise RunError(
            "The masks did not cancel, so some site sent a wrong reply. Masks hide which it was. "
            "Have each check its own log and its release of fcpfl, and then resume."
        )
    found, at = dict[Part, Weights](), 0
    for term in terms:
        values = fixed_point.decode(words[at : (at := at + term.words)], term.precision)
        found.setdefault(term.part, {})[term.name] = values.reshape(term.shape)
    return found
