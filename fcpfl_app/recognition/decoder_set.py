"""Several decoders on the same posteriors, so that the model runs only once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from fcpfl_app.base.values import Floats
from fcpfl_app.speech.backbone import CtcBackbone
from fcpfl_app.speech.decoding import Decoder, Hypothesis


@dataclass(frozen=True)
class DecoderSet:
    """A decoder whose text has one line from each of `decoders`, and no word times."""

    decoders: Sequence[Decoder]

    def __call__(self, posteriors: Floats, backbone: CtcBackbone) -> Hypothesis:
        lines = (decoder(posteriors, backbone).text for decoder in self.decoders)
        return Hypothesis("\n".join(lines), [])

    def unpack(self, texts: Iterable[str]) -> list[list[str]]:
        """For each decoder, its own text of each utterance."""
        lines = [text.split("\n", len(self.decoders) - 1) for text in texts]
        return [[own[number] for own in lines] for number in range(len(self.decoders))]
