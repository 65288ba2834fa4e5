"""Running a recogniser over clips in batches, from their cached frozen states."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeVar

from fcpfl_app.base.cache import Cache, Entry
from fcpfl_app.base.values import Floats, Weights
from fcpfl_app.corpus.clips import Clip
from fcpfl_app.speech import hardware
from fcpfl_app.speech.batch_splitter import BatchSplitter
from fcpfl_app.speech.batches import by_length, hearing_seconds
from fcpfl_app.speech.clip_cache import ClipCache
from fcpfl_app.speech.ctc import CtcRecogniser
from fcpfl_app.speech.decoding import GREEDY, Decoder, Hypothesis
from fcpfl_app.speech.prefetch import read_ahead
from fcpfl_app.speech.recogniser import Recognised, Recogniser, TokenRecogniser

T = TypeVar("T")
Model = Callable[[Sequence[Floats], Floats | None], list[T]]  # from frozen states and their mix


class Runner:
    """Each thread needs its own. They can share a recogniser."""

    def __init__(
        self, recogniser: Recogniser, cache: Cache | None, keeps_states: bool = False
    ) -> None:
        """With `keeps_states`, every clip's frozen stage stays in memory, and not only the last."""
        self.recogniser, self.cache = recogniser, ClipCache(cache)
        self._keeps_states = keeps_states
        self._held: dict[int, tuple[Clip, Floats]] = {}

    def frozen_states(self, clip: Clip) -> Floats:
        def compute() -> Entry:
            with hardware.exact_fp32(self.recogniser.device):
                return {"states": self.recogniser.frozen_states(clip.read())}

        # With no cache, a clip's clusters still share one pass through the frozen stage.
        if (held := self._held.get(id(clip))) is None:
            held = clip, self.cache.once(clip, self.recogniser.frozen_key, compute)["states"]
            self._held = (self._held if self._keeps_states else {}) | {id(clip): held}
        return held[1]

    def recognise(
        self,
        weights: Weights,
        clips: Sequence[Clip],
        mix: Floats | None = None,
        decoder: Decoder = GREEDY,
    ) -> Iterator[tuple[int, Recognised]]:
        """Each clip's index and result, in any order."""
        return self._run(partial(self.recogniser.recognise, weights, decoder=decoder), clips, mix)

    def posteriors(
        self, weights: Weights, clips: Sequence[Clip], mix: Floats | None = None
    ) -> Iterator[tuple[int, Floats]]:
        """Each clip's index and frame posteriors, in any order."""
        assert isinstance(self.recogniser, CtcRecogniser), "a run checks this before it starts"
        return self._run(partial(self.recogniser.posteriors, weights), clips, mix)

    def fuse(
        self, networks: Sequence[Weights], clips: Sequence[Clip], shares: Floats
    ) -> Iterator[tuple[int, Hypothesis]]:
        """Each clip's index and its words under a mixture of the networks, in any order."""
        recogniser = self.recogniser
        assert isinstance(recogniser, TokenRecogniser), "a CTC model's posteriors are mixed instead"

        def model(states: Sequence[Floats], own: Floats | None) -> list[Hypothesis]:
            assert own is not None
            return recogniser.fuse(networks, states, own)

        return self._run(model, clips, shares)

    def _run(
        self, model: Model[T], clips: Sequence[Clip], mix: Floats | None
    ) -> Iterator[tuple[int, T]]:
        device, splitter = self.recogniser.device, BatchSplitter()
        budget = hearing_seconds(hardware.card_gigabytes(device))
        batches = by_length([clip.seconds for clip in clips], budget)
        ready = read_ahead(lambda own: [self.frozen_states(clips[i]) for i in own], batches, device)
        for batch, states in zip(batches, ready, strict=True):
            work = partial(_in_slices, model, states, None if mix is None else mix[batch])
            yield from zip(batch, splitter.attempt(list(map(len, states)), work), strict=True)


def _in_slices(
    model: Model[T], states: Sequence[Floats], mix: Floats | None, slices: Sequence[slice]
) -> list[T]:
    return [item for at in slices for item in model(states[at], None if mix is None else mix[at])]
