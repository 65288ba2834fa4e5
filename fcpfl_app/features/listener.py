"""Everything that is computed once per utterance: frozen states, features, the first hypothesis."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import torch

from fcpfl_app.base.cache import Cache, Entry
from fcpfl_app.base.values import Features, Floats, Weights
from fcpfl_app.clustering.router import Router
from fcpfl_app.corpus.clips import Clip
from fcpfl_app.features import acoustic, recognised
from fcpfl_app.features.names import ACOUSTIC
from fcpfl_app.speech.batch_splitter import BatchSplitter
from fcpfl_app.speech.batches import by_length
from fcpfl_app.speech.prefetch import read_ahead
from fcpfl_app.speech.recogniser import Recogniser

_BATCH_SECONDS = {"cpu": 16, "cuda": 240}


class Listener:
    def __init__(self, recogniser: Recogniser, cache: Cache | None) -> None:
        self.recogniser = recogniser
        self._cache, self._batch_seconds = cache, _BATCH_SECONDS[recogniser.device.type]
        self._latest: tuple[Clip, Floats] | None = None

    def _recall(self, clip: Clip, kind: str) -> Entry | None:
        return self._cache.get(clip.owner, f"{clip.key}/{kind}") if self._cache else None

    def _keep(self, clip: Clip, kind: str, entry: Entry) -> Entry:
        if self._cache:
            self._cache.put(clip.owner, f"{clip.key}/{kind}", entry)
        return entry

    def _once(self, clip: Clip, kind: str, compute: Callable[[], Entry]) -> Entry:
        return self._recall(clip, kind) or self._keep(clip, kind, compute())

    def lowered(self, clip: Clip) -> Floats:
        def compute() -> Entry:
            return {"states": self.recogniser.lower(clip.read())}

        # With no cache, a clip's clusters still share one pass through the frozen part.
        if self._latest is None or self._latest[0] is not clip:
            self._latest = (clip, self._once(clip, self.recogniser.frozen_key, compute)["states"])
        return self._latest[1]

    def speech_span(self, clip: Clip) -> tuple[float, float]:
        def compute() -> Entry:
            return {"span": np.array(acoustic.speech_span(clip.read()))}

        start, end = self._once(clip, "span", compute)["span"]
        return float(start), float(end)

    def run(
        self, weights: Weights, clips: Sequence[Clip], gates: Floats | None = None
    ) -> Iterator[tuple[int, Floats, Floats]]:
        """Each clip's index, frame posteriors and time-averaged hidden state, in any order.

        Always in fp32, so that a reported score does not depend on the hardware's precision.
        """
        if clips:
            self.recogniser.load(weights)
        batches, splitter = (
            by_length([clip.seconds for clip in clips], self._batch_seconds),
            BatchSplitter(),
        )
        ready = read_ahead(lambda batch: [self.lowered(clips[index]) for index in batch], batches)
        for batch, lowered in zip(batches, ready, strict=True):
            hear = partial(self._hear, lowered, None if gates is None else gates[batch])
            heard = splitter.attempt([len(states) for states in lowered], hear)
            yield from ((index, *found) for index, found in zip(batch, heard, strict=True))

    @torch.no_grad()
    def _hear(
        self, lowered: Sequence[Floats], gates: Floats | None, parts: Sequence[slice]
    ) -> list[tuple[Floats, Floats]]:
        heard = []
        for part in parts:
            own = None if gates is None else gates[part]
            output = self.recogniser.upper(lowered[part], gates=own)
            for row, length in enumerate(output.lengths):
                posteriors = output.logits[row, :length].softmax(-1).cpu().numpy()
                heard.append((posteriors, output.hidden[row, :length].mean(0).cpu().numpy()))
        return heard

    def first_hearing(self, clips: Sequence[Clip]) -> list[Entry]:
        """The pre-trained model's best path and embedding for each clip."""
        kind = f"{self.recogniser.backbone.digest}/heard"
        heard = {i: entry for i, clip in enumerate(clips) if (entry := self._recall(clip, kind))}
        new = [index for index in range(len(clips)) if index not in heard]
        for at, posteriors, embedding in self.run(
            self.recogniser.pretrained, [clips[i] for i in new]
        ):
            entry = {"path": posteriors.argmax(-1).astype(np.int32), "embedding": embedding}
            heard[new[at]] = self._keep(clips[new[at]], kind, entry)
        return [heard[index] for index in range(len(clips))]

    def features(self, clips: Sequence[Clip], names: Sequence[str]) -> Features:
        """The backbone runs only if one of `names` needs it."""
        found: list[Features] = [{} for _ in clips]
        if any(name in ACOUSTIC for name in names):
            for values, clip in zip(found, clips, strict=True):
                values.update(self._acoustic(clip, names))
        if any(name not in ACOUSTIC for name in names):
            for values, heard in zip(found, self.first_hearing(clips), strict=True):
                values.update(self._recognised(heard))
        return {name: np.array([values[name] for values in found], np.float64) for name in names}

    def memberships(self, router: Router, clips: Sequence[Clip]) -> Floats:
        return router.memberships(self.features(clips, router.features), len(clips))

    def _acoustic(self, clip: Clip, names: Sequence[str]) -> Features:
        with_pitch = bool(self._cache or acoustic.PITCHED & set(names))  # a kept entry is whole
        return self._once(clip, "acoustic", lambda: acoustic.measure(clip.read(), with_pitch))

    def _recognised(self, heard: Entry) -> Features:
        backbone = self.recogniser.backbone
        path, step = heard["path"].tolist(), backbone.frame_seconds
        times = [
            (w.first_frame * step, (w.last_frame + 1) * step) for w in backbone.alphabet.words(path)
        ]
        return {
            "embedding": heard["embedding"],
            **recognised.rates(times),
            **recognised.chardiv(path, backbone.config["vocab_size"]),
        }
