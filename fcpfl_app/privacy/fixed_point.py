"""Real numbers as 64-bit integers, whose sum over the sites cannot wrap round."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fcpfl_app.base.errors import RunError
from fcpfl_app.base.values import Floats

Words = NDArray[np.int64]
_BITS, MOST_SITES = 52, 1024  # so a sum of words stays within 2^62, and needs no carry


class Precision(NamedTuple):
    words: int  # for each number, as signed digits in base 2^52
    fraction_bits: int

    @property
    def rounding(self) -> float:
        """The most by which one site's number is moved."""
        return 2.0 ** -(self.fraction_bits + 1)

    @property
    def largest(self) -> float:
        return 2.0 ** (self.words * _BITS - self.fraction_bits)


COARSE = Precision(1, 28)  # for updates, which are large and were trained in 32 bits
FINE = Precision(4, 90)  # for moments, whose features differ in scale by many powers of ten


def encode(values: Floats, precision: Precision) -> Words:
    flat = np.ravel(values).astype(np.float64)
    if not (np.abs(flat) < precision.largest).all():  # which NaN fails too
        raise RunError(f"A number for a masked sum is not finite, or over {precision.largest:g}.")
    rest, words = np.ldexp(flat, precision.fraction_bits), []
    for place in range(precision.words - 1, 0, -1):
        words.append(np.trunc(np.ldexp(rest, -place * _BITS)))
        rest -= np.ldexp(words[-1], place * _BITS)
    return np.concatenate([*words, np.rint(rest)]).astype(np.int64)


def decode(words: Words, precision: Precision) -> Floats:
    places = np.arange(precision.words)[::-1, None] * _BITS - precision.fraction_bits
    digits = words.reshape(precision.words, -1).astype(np.float64)
    return np.asarray(np.ldexp(digits, places).sum(axis=0))


def could_be_a_sum(words: Words, sites: int) -> bool:
    """A mask that has not cancelled leaves random words, nearly all of which are too large."""
    return bool(((words >= -sites << _BITS) & (words <= sites << _BITS)).all())
