"""The mel filter bank."""

from functools import cache

from fcpfl_app.base.values import Floats
from fcpfl_app.corpus.audio import RATE


@cache
def mel_filters(window: int) -> Floats:
    # transformers' filters equal librosa's, and spare each process numba's start-up.
    from transformers.audio_utils import mel_filter_bank

    return mel_filter_bank(window // 2 + 1, 40, 0, RATE / 2, RATE, "slaney", "slaney")
