"""What adapting leaves on disk: the model, its figures, and a notice that both are patient data."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from fcpfl_app import __version__
from fcpfl_app.base.files import write_atomically, write_versioned
from fcpfl_app.base.model_folder import MODEL, NOTICE
from fcpfl_app.base.values import Floats, Weights
from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.corpus.summary import amount
from fcpfl_app.corpus.usable import CheckedRows
from fcpfl_app.metrics.counts import Scored
from fcpfl_app.recognition import export
from fcpfl_app.recognition.routing import usage_of
from fcpfl_app.recognition.saved import SavedModel
from fcpfl_app.speech.spec import AdaptationSpec

RESULTS, FORMAT = "adaptation.json", 1
_NOTICE = """\
This folder is patient data.

`fcpfl adapt` made it from patients' recordings and their texts. It holds no recordings, but a
model that was trained on a person's speech can give away what they said and how they speak.
{words}
Store, share and delete it under the same rules as the recordings.
"""
_WORDS = """
The model's file model.json also lists words and phrases as readable text. They may be a
patient's own, and may include names.
"""


def common_results(
    model: SavedModel,
    checked: CheckedRows,
    used: Mapping[str, Sequence[Utterance]],
    weights: Floats,
    spec: AdaptationSpec,
) -> dict[str, Any]:
    """All but the scores and the rounds. `weights` are the train utterances', by cluster."""
    return {
        "task": "adaptation",
        "method": model.card.method,
        "synthetic": model.card.synthetic or any(u.row.synthetic for u in checked.usable),
        **model.describe(),
        "clusters": usage_of(weights),
        "splits": {name: amount(own).model_dump() for name, own in used.items() if own},
        "left_out": checked.counts,
        "rows": [{"row": u.row.number, "split": u.row.split} for u in checked.usable],
        "recipe": {
            **spec.training.model_dump(exclude={"proximal", "fills_gpu"}),
            "seed": spec.seed,
        },
        "versions": {"fcpfl": __version__},
    }


def changes(
    before: Sequence[Scored],
    after: Sequence[Scored],
    trained_texts: set[str],
    compare: Callable[[Sequence[Scored], Sequence[Scored]], dict[str, Any]],
) -> dict[str, Any]:
    """What `compare` makes of all the test rows, and of the seen and unseen prompts apart."""
    prompts = {}
    for kind, seen in (("seen", True), ("unseen", False)):
        old, now = (
            [item for item in items if (item.reference in trained_texts) == seen]
            for items in (before, after)
        )
        if any(item.reference for item in old):
            prompts[kind] = compare(old, now)
    return compare(before, after) | {"prompts": prompts}


def write(
    folder: Path, model: SavedModel, networks: Sequence[Weights], results: dict[str, Any]
) -> None:
    card = model.card
    adapted = export.Card.of(
        card.method,
        results["synthetic"],
        card.model,
        card.layout,
        decoder=card.decoder,
        vad=card.vad,
    )
    export.export(folder / MODEL, adapted, model.backbone, networks)
    write_versioned(folder / RESULTS, FORMAT, results)
    notice = _NOTICE.format(words=_WORDS if card.decoder.vocabulary else "")
    for place in (folder, folder / MODEL):  # the model's folder is often passed on alone
        write_atomically(place / NOTICE, notice)
