"""The README.md of an export: what it is, how to run it, and what is known of it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fcpfl_app.metrics.results import RESULTS, RecognitionResults, ScreeningResults, load_results
from fcpfl_app.report import privacy

PATIENT_DATA = (
    "This export is patient data. It was made from patients' own parts or recordings, and a "
    "model can give away what a person said and how they speak. Store, share and delete it under "
    "the same rules as the recordings."
)
NO_RUN = "The model's folder was not beside its run's results.json, so this is not known."
RESEARCH_ONLY = "It is a research tool, and not a medical device."


@dataclass(frozen=True)
class Code:
    language: str
    text: str


def run_beside(model: Path) -> RecognitionResults | ScreeningResults | None:
    """A simulated site's own model lies three folders below its run."""
    place = model.resolve().parent
    if place.parent.name == "sites" and not (place / RESULTS).is_file():
        place = place.parent.parent
    return load_results(place) if (place / RESULTS).is_file() else None


def protections(run: RecognitionResults | ScreeningResults | None) -> list[str]:
    if run is None:
        return [f"{NO_RUN} Assume that nothing bounds what the model shows of a patient."]
    found = privacy.sentences(
        run.privacy.model_copy(update={"hidden_scores": ()}), run.protocol.simulated
    )
    outside = [f"Outside that guarantee: {item}" for item in run.privacy.outside]
    return [*found, *outside]


def _inert(text: str) -> str:
    """Names of sites, labels and patients are users' text."""
    plain = re.sub(r"([\\`*\[\]<>&|~$]|(?<!\w)_|_(?!\w))", r"\\\1", " ".join(text.split()))
    return re.sub(r"^(\d*)([-+#=]|[.)] )", r"\1\\\2", plain)


def markdown(
    facts: Mapping[str, str],
    title: str,
    opening: Sequence[str],
    sections: Mapping[str, Iterable[str | Code]],
) -> str:
    """`facts` are for the Hugging Face Hub, and hold no users' text."""
    blocks = ["\n".join(["---", *(f'{key}: "{value}"' for key, value in facts.items()), "---"])]
    blocks += [f"# {_inert(title)}", *(f"**{_inert(line)}**" for line in opening)]
    for heading, items in sections.items():
        blocks.append(f"## {heading}")
        blocks += [
            _inert(item) if isinstance(item, str) else f"```{item.language}\n{item.text}\n```"
            for item in items
            if item
        ]
    return "\n\n".join(blocks) + "\n"
