"""Cutting a recording at its pauses, in bounded memory, and leaving out what holds no voice."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fcpfl_app.base.values import Floats
from fcpfl_app.corpus.audio import RATE
from fcpfl_app.speech.voice_activity import FRAME, speech_probabilities

SURE = 0.5  # Silero's own threshold, which a stretch of speech must reach
THRESHOLD = 0.25  # for its ends, since a patient's lost word costs more than a noise that is heard
WHOLE_SECONDS = 10.0  # a recording up to this long is heard as it is, as in training and scoring
PAUSE_SECONDS = 0.7
JOINED_SECONDS = 20.0  # neighbours are heard together up to this length, since context helps
_LONGEST_GAP = 2 * RATE  # between their margins
MARGIN_SECONDS = 0.6  # of a pause, which each neighbour keeps
_LONGEST_SECONDS = 25  # with its margins, a piece still fits Whisper's window
_WINDOW = 90 * RATE
_LEAST_FRAMES = 2  # one alone is a click
_PEAK, _MOST_GAIN = 0.5, 100


class Piece(NamedTuple):
    start: int  # in samples
    wave: Floats


def _frames(seconds: float) -> int:
    return round(seconds * RATE / FRAME)


def _probabilities(wave: Floats) -> Floats:
    """At one loudness, so that a distant microphone loses nothing."""
    loud = max(float(np.percentile(np.abs(wave), 99.9)), _PEAK / _MOST_GAIN)
    return speech_probabilities(wave * (_PEAK / loud))


def stretches(probabilities: Floats) -> list[tuple[int, int]]:
    """The first frame of each stretch of speech, and the one after its last."""
    voiced = np.flatnonzero(probabilities >= THRESHOLD)
    runs = np.split(voiced, 1 + np.flatnonzero(np.diff(voiced) > _frames(PAUSE_SECONDS)))
    found = [
        (int(run[0]), int(run[-1]) + 1)
        for run in runs
        if (probabilities[run] >= SURE).sum() >= _LEAST_FRAMES
    ]
    return [part for stretch in found for part in _short_enough(probabilities, *stretch)]


def _short_enough(probabilities: Floats, first: int, after: int) -> Iterator[tuple[int, int]]:
    """Speech without a pause is cut where a voice is least likely."""
    longest, width = _frames(_LONGEST_SECONDS), _frames(0.2)
    while after - first > longest:
        low, high = first + longest // 4, min(first + longest, after - longest // 8)
        cut = low + int(np.convolve(probabilities[low:high], np.ones(width), "valid").argmin())
        yield first, (first := cut + width // 2)
    yield first, after


def _spans(wave: Floats) -> list[tuple[int, int]]:
    """In samples, each with its share of the pauses beside it."""
    if not len(wave) or not (found := stretches(_probabilities(wave))):
        return []
    margin = round(MARGIN_SECONDS * RATE)
    middles = [0, *(FRAME * (a[1] + b[0]) // 2 for a, b in pairwise(found)), len(wave)]
    spans: list[tuple[int, int]] = []
    for (first, after), (low, high) in zip(found, pairwise(middles), strict=True):
        start, end = max(low, FRAME * first - margin), min(high, FRAME * after + margin)
        is_near = spans and start - spans[-1][1] <= _LONGEST_GAP
        if is_near and end - spans[-1][0] <= JOINED_SECONDS * RATE:
            start = spans.pop()[0]
        spans.append((start, end))
    return spans


def at_pauses(waves: Iterable[Floats]) -> Iterator[Piece]:
    """The speech in consecutive blocks of 16 kHz samples. The blocks' sizes play no part."""
    blocks, size, offset = [np.zeros(0, np.float32)], 0, 0
    for wave in waves:
        blocks.append(wave)
        if (size := size + len(wave)) <= _WINDOW:
            continue
        held = np.concatenate(blocks)
        while len(held) > _WINDOW:
            # What reaches into the window's last seconds may go on, so it waits for the next.
            spans, sure = _spans(held[:_WINDOW]), _WINDOW - 3 * RATE
            done = [span for span in spans if span[1] <= sure]
            yield from (Piece(offset + low, held[low:high].copy()) for low, high in done)
            used = min([sure, *(low for low, _ in spans[len(done) :])])
            held, offset = held[used:], offset + used
        blocks, size = [held], len(held)
    spans = _spans(held := np.concatenate(blocks))
    if spans and not offset and len(held) <= WHOLE_SECONDS * RATE:
        spans = [(0, len(held))]
    yield from (Piece(offset + low, held[low:high]) for low, high in spans)
