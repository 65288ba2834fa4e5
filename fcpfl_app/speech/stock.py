"""The public models that `backbone = "auto"` chooses from, as far as they are known unfetched."""

from typing import NamedTuple

PARAKEET = "nvidia/parakeet-ctc-0.6b"
WAV2VEC2 = "facebook/wav2vec2-base-960h"


class Stock(NamedTuple):
    name: str
    model_type: str
    weight_bytes: int
    licence: str = "apache-2.0"  # by its SPDX name, from the model's own card

    @property
    def ctc(self) -> bool:
        return self.model_type != "whisper"


# The best for English comes first. Other languages take the Whispers in this order.
STOCK = {
    model.name: model
    for model in (
        Stock(PARAKEET, "parakeet_ctc", 2_436_000_000, "cc-by-4.0"),
        Stock(WAV2VEC2, "wav2vec2", 378_000_000),
        Stock("openai/whisper-small", "whisper", 967_000_000),
        Stock("openai/whisper-base", "whisper", 290_000_000),
        Stock("openai/whisper-tiny", "whisper", 151_000_000),
    )
}


def ranked(*, english: bool) -> list[Stock]:
    """The best first."""
    return [model for model in STOCK.values() if english or not model.ctc]
