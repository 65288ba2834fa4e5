"""What the CTC families share: the loss, frame posteriors, and decoding through them."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from fcpfl_app.base.values import Floats, Weights
from fcpfl_app.speech import hardware
from fcpfl_app.speech.backbone import CtcBackbone
from fcpfl_app.speech.decoding import Decoder
from fcpfl_app.speech.recogniser import Recognised, Recogniser


@dataclass(frozen=True)
class Output:
    logits: Tensor  # utterances x frames x symbols, padded
    hidden: Tensor
    lengths: list[int]

    def posteriors(self) -> list[Floats]:
        padded = self.logits.softmax(-1).cpu().numpy()
        return [own[:length].copy() for own, length in zip(padded, self.lengths, strict=True)]


def ctc_losses(output: Output, targets: Sequence[Sequence[int]], blank: int) -> Tensor:
    """On a GPU, this is where a step waits: torch copies the lengths across itself."""
    symbols = torch.tensor([symbol for target in targets for symbol in target], dtype=torch.long)
    return functional.ctc_loss(
        output.logits.float().log_softmax(-1).transpose(0, 1),
        hardware.on_device(symbols, output.logits.device),
        torch.tensor(output.lengths),
        torch.tensor([len(target) for target in targets]),
        blank=blank,
        reduction="none",
    )


class CtcRecogniser(Recogniser):
    backbone: CtcBackbone

    @abstractmethod
    def _forward(self, states: Sequence[Floats], layer_drop: float) -> Output:
        """The trained stage, for a batch of what `frozen_states` gave."""

    def forward(self, states: Sequence[Floats], mix: Floats | None = None) -> Output:
        """Under the loaded weights."""
        with self._mixing(mix):
            return self._forward(states, 0.0)

    def posteriors(
        self, weights: Weights, states: Sequence[Floats], mix: Floats | None
    ) -> list[Floats]:
        """Frames x symbols for each utterance, in fp32. It is safe in threads."""
        with self._using(weights):
            return self.forward(states, mix).posteriors()

    def _losses(
        self, states: Sequence[Floats], targets: Sequence[Sequence[int]], layer_drop: float
    ) -> Tensor:
        output = self._forward(states, layer_drop)
        with torch.autocast(self.device.type, enabled=False):
            return ctc_losses(output, targets, self.backbone.blank)

    def _recognise(self, states: Sequence[Floats], decoder: Decoder) -> list[Recognised]:
        output = self._forward(states, 0.0)
        return [
            Recognised(
                decoder(posteriors, self.backbone),
                hidden[: len(posteriors)].mean(0).numpy(),
                len(posteriors),
                posteriors.max(axis=1)[posteriors.argmax(axis=1) != self.backbone.blank],
                posteriors,
            )
            for posteriors, hidden in zip(output.posteriors(), output.hidden.cpu(), strict=True)
        ]
