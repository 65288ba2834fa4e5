"""A Whisper model, run through transformers' own encoder and decoder.

Its frozen stage is the log-mel spectrogram alone, so that SpecAugment can mask it.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers import DynamicCache, EncoderDecoderCache, WhisperFeatureExtractor

from fcpfl_app.base.values import Floats, Weights
from fcpfl_app.corpus import languages
from fcpfl_app.corpus.audio import RATE
from fcpfl_app.speech import lora
from fcpfl_app.speech.decoding import Decoder, Hypothesis
from fcpfl_app.speech.recogniser import Recognised, TokenRecogniser, check_shapes
from fcpfl_app.speech.whisper import spectrogram, timing
from fcpfl_app.speech.whisper.backbone import HOP, STEPS_IN_FRAME, WhisperBackbone
from fcpfl_app.speech.whisper.search import Written, search

_IGNORED = -100
_WINDOWS_AT_ONCE = {"cpu": 4, "cuda": 32}  # a short utterance takes a whole window's memory
_FRAME_SECONDS = STEPS_IN_FRAME * HOP / RATE


class _Pass:
    """One network over a batch of windows, with `weights` in place of the loaded ones."""

    def __init__(self, network: Any, features: Tensor, weights: dict[str, Tensor]) -> None:
        self._head = network.proj_out
        encoder, self._decoder = (
            _holding(network, part, weights) for part in ("model.encoder", "model.decoder")
        )
        self.hidden: Tensor = encoder((features,)).last_hidden_state
        self.cache: Any = EncoderDecoderCache(DynamicCache(), DynamicCache())

    def __call__(self, tokens: Tensor) -> Tensor:
        # By position, since the cache's keyword differs between releases of transformers.
        found = self._decoder((tokens, None, self.hidden, self.cache), {"use_cache": True})
        return self._head(found.last_hidden_state)  # type: ignore[no-any-return]


def _holding(network: nn.Module, part: str, weights: dict[str, Tensor]) -> partial[Any]:
    own = {k.removeprefix(f"{part}."): v for k, v in weights.items() if k.startswith(part)}
    return partial(torch.func.functional_call, network.get_submodule(part), own, tie_weights=False)


class WhisperRecogniser(TokenRecogniser):
    backbone: WhisperBackbone
    adapted: tuple[str, ...] = ("q_proj", "v_proj", "out_proj", "fc2")

    def _prepare(self) -> None:
        self._extractor: Any = WhisperFeatureExtractor.from_dict(dict(self.backbone.extractor))
        for layer in self._trained_layers():
            if self.spec.tuning == "lora":
                lora.add_adapters(layer, self.adapted, self.spec.lora_rank)
            else:
                layer.requires_grad_(True)

    def _trained_layers(self) -> list[Any]:
        model = self.network.model
        return [*model.encoder.layers[self.spec.frozen_layers :], *model.decoder.layers]

    @property
    def frozen_key(self) -> str:
        return f"{self.backbone.digest}/spectrogram"

    def set_dropout(self, rate: float) -> None:
        """Not in attention, where it would hold every pair of 1500 frames in memory."""
        for layer in self._trained_layers():
            layer.activation_dropout, layer.dropout, layer.training = rate, 0.0, rate > 0

    def frozen_states(self, wave: Floats) -> Floats:
        """Without the silence that fills the window, which `_features` adds again."""
        window, reach = self.backbone.window * HOP, self._extractor.n_fft
        length = min(len(wave) + 2 * reach, window) if len(wave) <= window else len(wave)
        found = self._extractor(wave.astype(np.float32), max_length=length, sampling_rate=RATE)
        heard = math.ceil((len(wave) + reach // 2) / HOP)
        return np.ascontiguousarray(found["input_features"][0].T[:heard])

    def _features(self, windows: Sequence[Floats]) -> Tensor:
        whole = [spectrogram.padded(states, self.backbone.window).T for states in windows]
        return self._moved(torch.tensor(np.stack(whole)))

    def _losses(
        self, states: Sequence[Floats], targets: Sequence[Sequence[int]], layer_drop: float
    ) -> Tensor:
        model, prompt = self.network.model, self.backbone.prompt
        encoder = model.encoder
        # The encoder's own flag switches its layer drop, and its dropout, which stays off.
        encoder.training, encoder.layerdrop, encoder.dropout = layer_drop > 0, layer_drop, 0.0
        try:
            hidden = encoder(self._features(states)).last_hidden_state
        finally:
            encoder.training = False
        # Padding is told by its place: the pad token also ends the text, and that must be learnt.
        labels = self._moved(pad_sequence(list(map(torch.tensor, targets)), True, _IGNORED))
        given = torch.cat([self._moved(torch.tensor([prompt] * len(labels))), labels[:, :-1]], 1)
        decoded = model.decoder(given.clamp(min=0), encoder_hidden_states=hidden, use_cache=False)
        logits = self.network.proj_out(decoded.last_hidden_state[:, len(prompt) - 1 :]).float()
        losses = nn.functional.cross_entropy(
            logits.flatten(0, 1), labels.flatten(), ignore_index=_IGNORED, reduction="none"
        )
        return losses.view_as(labels).sum(dim=1)

    def _batches(self, states: Sequence[Floats]) -> Iterator[tuple[list[int], list[Floats]]]:
        """The utterances' windows in order, with the utterance that each belongs to."""
        size, window = _WINDOWS_AT_ONCE[self.device.type], self.backbone.window
        every = [
            (n, part) for n, item in enumerate(states) for part in spectrogram.windows(item, window)
        ]
        for at in range(0, len(every), size):
            yield [n for n, _ in every[at : at + size]], [w for _, w in every[at : at + size]]

    def recognise(
        self, weights: Weights, states: Sequence[Floats], mix: Floats | None, decoder: Decoder
    ) -> list[Recognised]:
        parts: list[list[tuple[int, Recognised]]] = [[] for _ in states]
        for owners, windows in self._batches(states):
            shares = None if mix is None else mix[owners]
            found = super().recognise(weights, windows, shares, decoder)
            for owner, window, part in zip(owners, windows, found, strict=True):
                parts[owner].append((len(window), part))
        return list(map(_joined, parts))

    def fuse(
        self, networks: Sequence[Weights], states: Sequence[Floats], shares: Floats
    ) -> list[Hypothesis]:
        for weights in networks:
            check_shapes(weights, self.pretrained)
        parts: list[list[tuple[int, Recognised]]] = [[] for _ in states]
        with self._using(networks[0]), self._mixing(None):
            held = [
                {k: torch.tensor(v, device=self.device) for k, v in weights.items()}
                for weights in networks[1:]
            ]
            for owners, windows in self._batches(states):
                features = self._features(windows)
                passes = [_Pass(self.network, features, weights) for weights in [{}, *held]]
                found = self._write(passes, windows, shares[owners])
                for owner, window, part in zip(owners, windows, found, strict=True):
                    parts[owner].append((len(window), part))
        return [_joined(own).hypothesis for own in parts]

    def _recognise(self, states: Sequence[Floats], decoder: Decoder) -> list[Recognised]:
        """Each of `states` fits one window. Whisper has no use for a CTC decoder."""
        run = _Pass(self.network, self._features(states), {})
        return self._write([run], states, np.ones((len(states), 1)))

    def _write(
        self, passes: Sequence[_Pass], windows: Sequence[Floats], shares: Floats
    ) -> list[Recognised]:
        """The times and the embedding are those of the first network."""
        run, layers = passes[0], self.network.model.decoder.layers
        rows = [Written(len(w) * HOP, ended=not spectrogram.sounding(w)) for w in windows]
        queries: dict[int, list[Tensor]] = {n: [] for n, _ in self.backbone.alignment_heads}
        with ExitStack() as hooks:  # transformers' fast attention does not give its weights
            for number, kept in queries.items():
                query = layers[number].encoder_attn.q_proj
                hooks.enter_context(query.register_forward_hook(partial(_keep_last, kept)))
            search(self.backbone, passes, run.hidden.new_tensor(shares), rows)
        queries = {number: kept[:: len(passes)] for number, kept in queries.items()}
        found = []
        for at, (window, row) in enumerate(zip(windows, rows, strict=True)):
            text = self.backbone.alphabet.normalise(self.backbone.text(row.tokens))
            times = self._times(run, queries, at, window, row.tokens) if text else []
            heard = Hypothesis(text, times, self._written(row) if text else [])
            frames = math.ceil(len(window) / STEPS_IN_FRAME)
            embedding = run.hidden[at, :frames].mean(0).cpu().numpy()
            chances = np.array(row.chances[: len(row.tokens)])
            found.append(Recognised(heard, embedding, frames, chances))
        return found

    def _begins_word(self, tokens: Sequence[int]) -> list[bool]:
        spaced = languages.has_spaces(self.backbone.language)
        return [not spaced or self.backbone.text([token]).startswith(" ") for token in tokens]

    def _written(self, row: Written) -> list[tuple[str, float]]:
        """Punctuation has no say in a word's confidence."""
        begins = self._begins_word(row.tokens)
        starts = [at for at, is_first in enumerate(begins) if is_first or not at]
        found = []
        for first, after in pairwise([*starts, len(row.tokens)]):
            own = range(first, after)
            spelt = [at for at in own if self.backbone.text([row.tokens[at]]).strip(" .,?!")]
            chance = min(row.chances[at] for at in spelt or own)
            found.append((self.backbone.text(row.tokens[first:after]), chance))
        return found

    def _times(
        self,
        run: _Pass,
        queries: dict[int, list[Tensor]],
        row: int,
        window: Floats,
        tokens: Sequence[int],
    ) -> list[tuple[float, float]]:
        sound = spectrogram.sounding(window)
        frames = range(sound.start // STEPS_IN_FRAME, math.ceil(sound.stop / STEPS_IN_FRAME))
        if len(frames) < len(tokens):
            return []
        weights = []
        for layer, head in self.backbone.alignment_heads:
            keys = run.cache.cross_attention_cache.layers[layer].keys
            keys = keys[row, head, frames.start : frames.stop]
            asked = torch.stack([query[row] for query in queries[layer][: len(tokens)]])
            asked = asked.unflatten(1, (-1, keys.shape[1]))[:, head]
            weights.append((asked @ keys.T / math.sqrt(keys.shape[1])).softmax(-1))
        begins = self._begins_word(tokens)
        return [
            ((frames.start + first) * _FRAME_SECONDS, (frames.start + after) * _FRAME_SECONDS)
            for first, after in timing.word_frames(torch.stack(weights).cpu().numpy(), begins)
        ]


def _keep_last(kept: list[Tensor], module: nn.Module, inputs: object, output: Tensor) -> None:
    kept.append(output[:, -1])


def _joined(windows: Sequence[tuple[int, Recognised]]) -> Recognised:
    """From each window's steps and result."""
    times, start = list[tuple[float, float]](), 0.0
    for steps, part in windows:
        times += [(start + first, start + last) for first, last in part.hypothesis.times]
        start += steps * HOP / RATE
    parts = [part for _, part in windows]
    text, frames = (
        " ".join(filter(None, (p.hypothesis.text for p in parts))),
        [p.frames for p in parts],
    )
    embedding = np.average([part.embedding for part in parts], axis=0, weights=frames)
    chances = np.concatenate([part.confidences for part in parts])
    heard = Hypothesis(text, times, [word for part in parts for word in part.hypothesis.written])
    return Recognised(heard, embedding.astype(np.float32), sum(frames), chances)
