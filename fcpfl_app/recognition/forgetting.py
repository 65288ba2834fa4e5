"""Taking a withdrawn patient's phrases out of a site's decoder."""

import re
from collections.abc import Sequence
from pathlib import Path

from fcpfl_app.base.model_folder import MODEL
from fcpfl_app.recognition import export
from fcpfl_app.speech.decoder_spec import DecoderSpec


def _letters(text: str) -> str:
    return re.sub(r"\W", "", text.casefold())


def without_unsaid(spec: DecoderSpec, texts: Sequence[str], site_folder: Path) -> DecoderSpec:
    """It keeps the study's vocabulary and what is in `texts`, which are the other patients'.

    Their own rows may have left the manifest by now, so it does not go by those.
    """
    if not spec.vocabulary:
        return spec
    shared = site_folder / MODEL
    given = export.read_card(shared).decoder.vocabulary if shared.exists() else ()
    said = {_letters(piece) for text in texts for piece in (text, *text.split())}
    kept = tuple(entry for entry in spec.vocabulary if entry in given or _letters(entry) in said)
    return spec.model_copy(update={"vocabulary": kept})
