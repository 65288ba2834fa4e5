"""Beam search through a CTC model's posteriors, by Flashlight's lexicon-free decoder.

Its lexicon decoder could write no word outside the lexicon, and only listed splits into pieces.
"""

from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from flashlight.lib.text import decoder as flashlight
from numpy.typing import NDArray

from fcpfl_app.base.values import Floats
from fcpfl_app.speech.backbone import CtcBackbone
from fcpfl_app.speech.decoding import Hypothesis, hypothesis, pause_frames
from fcpfl_app.speech.ngrams.words import spelling
from fcpfl_app.speech.text_scores import Context, TextScores

_SYMBOLS = 12  # the most that are tried in a frame,
_LETTERS = 6  # or this many, if the model has few: it needs no more, and has more frames
_FEW = 64
_SYMBOL_RANGE = 9.0  # how far, as a logarithm, they may lie below the frame's best
_BEAM_RANGE = 14.0  # the same for a hypothesis
_IMPOSSIBLE = -1e6


@dataclass(frozen=True)
class BeamSearch:
    """Each call keeps its state to itself, so threads can share one."""

    scores: TextScores
    width: int
    pause_seconds: float | None = None  # a pause this long always separates words

    def __call__(self, posteriors: Floats, backbone: CtcBackbone) -> Hypothesis:
        pause, blank = pause_frames(self.pause_seconds, backbone), backbone.blank
        emissions = _emissions(posteriors, blank, pause)
        # A frame with one choice, the same as in the frame before, decides nothing.
        possible = emissions > _IMPOSSIBLE
        deciding = np.ones(len(emissions), bool)
        deciding[1:] = (possible[1:] != possible[:-1]).any(1) | (possible[1:].sum(1) > 1)
        spellings = _spellings(tuple(backbone.tokens), backbone.language)
        path = self._search(emissions[deciding], spellings, blank)[deciding.cumsum() - 1]
        path[path == len(spellings) - 1] = blank
        return hypothesis(path.tolist(), posteriors, backbone, pause)

    def _search(self, emissions: Floats, spellings: list[str], blank: int) -> NDArray[np.int64]:
        possible = emissions > _IMPOSSIBLE
        options = flashlight.LexiconFreeDecoderOptions(
            beam_size=self.width,
            beam_size_token=int(possible.sum(1).max(initial=1)),
            beam_threshold=_BEAM_RANGE,
            lm_weight=1.0,
            sil_score=0.0,
            log_add=True,
            criterion_type=flashlight.CriterionType.CTC,
        )
        speller = _Speller(self.scores, spellings)
        search = flashlight.LexiconFreeDecoder(options, speller, blank, blank, [])
        search.decode_begin()
        for frame, symbols in zip(emissions, possible, strict=True):
            speller.possible = set(np.flatnonzero(symbols).tolist())
            search.decode_step(frame.ctypes.data, 1, len(frame))
        search.decode_end()
        best = max(search.get_all_final_hypothesis(), key=lambda found: found.score)
        return np.array(best.tokens[1:-1], np.int64)


def _emissions(posteriors: Floats, blank: int, pause: int | None) -> Floats:
    """Logarithms of the symbols worth trying, and of one more symbol: a pause between words."""
    frames, symbols = posteriors.shape
    rows = np.arange(frames)[:, None]
    most = min(_LETTERS if symbols <= _FEW else _SYMBOLS, symbols)
    tried = np.argpartition(-posteriors, most - 1, axis=1)[:, :most]
    logarithms = np.log(np.fmax(posteriors[rows, tried], 1e-30))
    logarithms -= logarithms.max(axis=1, keepdims=True)
    # Flashlight settles ties by memory address, and 16-bit models give many. This leaves none.
    nudges = 1e-5 * np.random.default_rng(0).random(tried.shape)
    emissions = np.full((frames, symbols + 1), _IMPOSSIBLE, np.float32)
    emissions[rows, tried] = np.where(logarithms < -_SYMBOL_RANGE, _IMPOSSIBLE, logarithms - nudges)
    for silent in _pauses(posteriors, blank, pause) if pause else ():
        emissions[silent] = _IMPOSSIBLE
        emissions[silent, symbols] = 0.0
    return emissions


def _pauses(posteriors: Floats, blank: int, pause: int) -> list[slice]:
    """The quietest `pause` frames of each pause that greedy decoding finds."""
    pauses, frame = [], 0
    for symbol, run in groupby(posteriors.argmax(axis=1).tolist()):
        length = len(list(run))
        if symbol == blank and length >= pause:
            quiet = np.convolve(posteriors[frame : frame + length, blank], np.ones(pause), "valid")
            pauses.append(slice(first := frame + int(quiet.argmax()), first + pause))
        frame += length
    return pauses


@lru_cache(maxsize=4)
def _spellings(tokens: tuple[str, ...], language: str | None) -> list[str]:
    return [*(spelling(token, language) for token in tokens), " "]


class _Prefix(NamedTuple):
    text: str
    context: Context
    outlook: float
    steps: dict[int, tuple[Any, float]]  # by symbol, the state that follows and its score


class _Speller(flashlight.LM):  # type: ignore[misc]
    """Answers Flashlight's questions about one utterance.

    Each text has one state, so Flashlight adds up all paths and splits into pieces that spell it.
    """

    def __init__(self, scores: TextScores, spellings: list[str]) -> None:
        super().__init__()
        self.possible: set[int] = set()
        self._scores, self._spellings = scores, spellings
        self._outlook, self._write = cache(scores.outlook), cache(scores.write)
        self._states: dict[str, Any] = {}
        self._prefixes: dict[Any, _Prefix] = {}

    def start(self, _: bool) -> Any:
        return self._state("", self._scores.start())

    def score(self, state: Any, symbol: int) -> tuple[Any, float]:
        if symbol not in self.possible:  # Flashlight asks about equally many in every frame
            return state, 0.0
        prefix = self._prefixes[state]
        if (step := prefix.steps.get(symbol)) is None:
            step = prefix.steps[symbol] = self._step(prefix, self._spellings[symbol])
        return step

    def finish(self, state: Any) -> tuple[Any, float]:
        # The end of a sentence is not scored: a single word, or a cut at a pause, is not one.
        following, score = self._step(self._prefixes[state], " ")
        return following, score - self._prefixes[following].outlook

    def _step(self, prefix: _Prefix, letters: str) -> tuple[Any, float]:
        context, score = self._write(prefix.context, letters)
        state = self._state((prefix.text + letters).replace("  ", " ").lstrip(), context)
        return state, score + self._prefixes[state].outlook - prefix.outlook

    def _state(self, text: str, context: Context) -> Any:
        if (state := self._states.get(text)) is None:
            state = self._states[text] = flashlight.LMState()
            outlook = self._outlook(context.word, context.phrase)
            self._prefixes[state] = _Prefix(text, context, outlook, {})
        return state
