"""A recogniser as it lies on disk: exported by a run, or a stock model that nobody has adapted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from fcpfl_app.base.model_folder import NOTICE
from fcpfl_app.base.values import Weights
from fcpfl_app.corpus import languages
from fcpfl_app.recognition import export, own_model
from fcpfl_app.recognition.layout import Layout
from fcpfl_app.recognition.method import PRETRAINED
from fcpfl_app.speech import families
from fcpfl_app.speech.backbone import Backbone
from fcpfl_app.speech.decoder_spec import DecoderSpec
from fcpfl_app.speech.decoders import build_decoder
from fcpfl_app.speech.decoding import Decoder
from fcpfl_app.speech.spec import ModelSpec

if TYPE_CHECKING:
    from fcpfl_app.speech.recogniser import Recogniser


@dataclass(frozen=True)
class SavedModel:
    folder: Path
    card: export.Card  # with the language and the decoder that are to be used
    backbone: Backbone  # speaking that language
    trained: list[Weights] | None  # each network's, or None for a stock model
    holds_language_model: str | None = None  # the digest of the one in `folder`
    int8: bool = False  # whether it is to hear in that precision

    @classmethod
    def exported(cls, folder: Path, site: str | None = None) -> Self:
        card = export.read_card(folder)
        networks = export.read_networks(folder, card, site)
        backbone = families.exported_with(folder).speaking(card.model.language)
        return cls(folder, card, backbone, networks, card.decoder.own_digest)

    @classmethod
    def stock(cls, backbone: Backbone, spec: ModelSpec, decoder: DecoderSpec) -> Self:
        card = export.Card.of(PRETRAINED.name, False, spec, Layout(), decoder=decoder)
        return cls(backbone.folder, card, backbone.speaking(spec.language), None)

    def for_patient(self, patient: str) -> Self | None:
        """With that patient's part. None if the site's model serves them."""
        if (weights := own_model.patient_part(self.folder, patient)) is None:
            return None
        old = self.card
        card = export.Card.of(
            old.method,
            old.synthetic,
            old.model,
            old.layout.of_one_mix,
            decoder=old.decoder,
            vad=old.vad,
        )
        return replace(self, card=card, trained=[weights])

    def speaking(self, language: str | None) -> Self:
        backbone = self.backbone.speaking(language)
        model = self.card.model.model_copy(update={"language": backbone.language})
        card = self.card.model_copy(update={"model": model})
        return replace(self, card=card, backbone=backbone)

    def decoding(self, decoder: DecoderSpec) -> Self:
        return replace(self, card=self.card.model_copy(update={"decoder": decoder}))

    @property
    def is_adapted(self) -> bool:
        return (self.folder / NOTICE).is_file()

    @property
    def lead_metric(self) -> Literal["wer", "cer"]:
        return languages.lead_metric(self.backbone.language)

    def describe(self) -> dict[str, Any]:
        """The fields of results that say how it was scored."""
        language, decoder = self.backbone.language, self.card.decoder.described
        return {"language": language, "lead_metric": self.lead_metric, "decoder": decoder}

    def decoder(self, pause_seconds: float | None = None, held_out: Sequence[str] = ()) -> Decoder:
        """It raises InputError for one that cannot be built, so call it before `load`."""
        if (digest := self.card.decoder.own_digest) and digest == self.holds_language_model:
            export.restore_language_model(self.folder, digest)
        return build_decoder(self.card.decoder, self.backbone, pause_seconds, held_out)

    def load(self, device: str) -> "tuple[Recogniser, list[Weights]]":
        """The recogniser, and the weights of each network."""
        recogniser = self.backbone.load(self.card.model, device)
        recogniser.hears_in_int8 = self.int8
        return recogniser, self.trained or [dict(recogniser.pretrained)]
