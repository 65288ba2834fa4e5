"""Greedy decoding of one Whisper network, or of a weighted mixture of several (Eq. 7).

transformers' `generate` writes the same for one network, and the tests hold this to it. It
cannot mix networks, and it lets a loop run on.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from fcpfl_app.speech.whisper.backbone import WhisperBackbone, sayable

# From each row's newest tokens to the logits that follow each. It remembers the earlier ones.
Step = Callable[[Tensor], Tensor]
_NO_SPEECH = 0.6  # OpenAI's threshold


@dataclass
class Written:
    samples: int  # of its audio
    ended: bool
    tokens: list[int] = field(default_factory=list)
    chances: list[float] = field(default_factory=list)  # of each token, and of any after them


def search(
    backbone: WhisperBackbone, steps: Sequence[Step], shares: Tensor, rows: Sequence[Written]
) -> None:
    """Fill in the rows that have not ended. `shares` is rows x networks."""

    def mixed(logits: Tensor) -> Tensor:
        return torch.einsum("nrt,rn->rt", logits.softmax(-1), shares)

    newest = torch.tensor([backbone.prompt] * len(rows), device=shares.device)
    always = backbone.generation.get("suppress_tokens") or []
    at_first = backbone.generation.get("begin_suppress_tokens") or []
    for place in range(backbone.most_tokens):
        if all(row.ended for row in rows):
            return
        logits = torch.stack([step(newest) for step in steps])
        if place == 0:
            silent = mixed(logits[:, :, 0])[:, backbone.no_speech] > _NO_SPEECH
            for row, is_silent in zip(rows, silent.tolist(), strict=True):
                row.ended |= is_silent
        logits[:, :, -1, always + at_first * (place == 0)] = -torch.inf
        chances, newest = mixed(logits[:, :, -1]).max(-1, keepdim=True)
        for row, (token,), (chance,) in zip(rows, newest.tolist(), chances.tolist(), strict=True):
            if not row.ended:
                row.chances.append(chance)
                _extend(backbone, row, token)


def _extend(backbone: WhisperBackbone, row: Written, token: int) -> None:
    """Patients repeat themselves too, so only text that outruns its audio counts as a loop."""
    if token == backbone.end:
        row.ended = True
        return
    row.tokens.append(token)
    full = len(row.tokens) == backbone.most_tokens
    if full or not sayable(backbone.text(row.tokens), row.samples):
        row.tokens, row.ended = without_loop(row.tokens), True


def without_loop(tokens: list[int]) -> list[int]:
    """If the tokens end by repeating a phrase, it is kept once."""
    kept = len(tokens)
    for period in range(1, len(tokens) // 2 + 1):
        end = len(tokens)
        while end > period and tokens[end - 1] == tokens[end - 1 - period]:
            end -= 1
        if len(tokens) - end >= period:
            kept = min(kept, end)
    return tokens[:kept]
