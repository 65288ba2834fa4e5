"""A run's results in plain sentences, which claim no more than the statistics do."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from fcpfl_app.metrics.results import RecognitionResults, ScreeningResults
from fcpfl_app.metrics.results.common import Conclusion
from fcpfl_app.report.formats import listed

SYNTHETIC = "This run used synthetic speech. Its numbers say nothing about patients."
# The same test, told from the other model's side.
OPPOSITE: Mapping[Conclusion, Conclusion] = {
    "better": "worse",
    "worse": "better",
    "no clear difference": "no clear difference",
    "too little data": "too little data",
}


@dataclass(frozen=True)
class Finding:
    """What the page, the terminal and the log all say. The headline is about the exported model."""

    headline: str
    paragraphs: Sequence[str]
    cautions: Sequence[str]

    @property
    def text(self) -> str:
        return " ".join([self.headline, *self.paragraphs])


def paragraphs(*groups: Sequence[str]) -> list[str]:
    return [" ".join(sentences) for sentences in groups if sentences]


def on_speakers(count: int, synthetic: bool) -> str:
    speech = "synthetic speech from " if synthetic else ""
    return f"On {speech}{count} test speaker{'s' * (count != 1)}"


def verdict_sentences(verdicts: Mapping[str, Conclusion], better: str, worse: str) -> list[str]:
    """`verdicts` says how a model did against each other one. The forms take those names."""
    forms = {
        "better": (better, "and"),
        "worse": (worse, "and"),
        "no clear difference": ("There is no clear difference between it and {}.", "or"),
        "too little data": ("There was too little data to test it against {}.", "or"),
    }
    return [
        form.format(listed(names, joint))
        for verdict, (form, joint) in forms.items()
        if (names := [name for name, found in verdicts.items() if found == verdict])
    ]


def absences(results: RecognitionResults | ScreeningResults, scored: Collection[str]) -> list[str]:
    found = []
    if names := sorted({incident.site for incident in results.incidents}):
        found.append(
            f"{listed(names)} missed part of the run, so the methods may not have trained on the "
            "same data."
        )
    if names := [site for site in results.protocol.sites if site not in scored]:
        found.append(
            f"The totals leave out {listed(names)}, for lack of a score under every method."
        )
    return found
