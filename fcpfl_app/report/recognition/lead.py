"""What leads a report: WER or CER, and the intervals for these patients or for new ones."""

from dataclasses import dataclass, replace

from fcpfl_app.metrics.results.common import Comparison, Interval
from fcpfl_app.metrics.results.recognition import (
    MethodResults,
    Metric,
    Question,
    RecognitionResults,
    RoundScore,
    Score,
    SweepScore,
)
from fcpfl_app.report.table import Column, difference, field, rate


@dataclass(frozen=True)
class Lead:
    key: Metric
    interval_key: str
    unit: str
    question: Question = "new patients"

    def answering(self, question: Question) -> "Lead":
        return replace(self, question=question)

    @property
    def within(self) -> bool:
        return self.question == "these patients"

    @property
    def other(self) -> "Lead":
        return self.answering("new patients" if self.within else "these patients")

    @property
    def _suffix(self) -> str:
        return "_within" * self.within

    def test(self, comparison: Comparison) -> Comparison:
        """The one that answers the question. Older results made none for these patients."""
        if not self.within:
            return comparison
        untested = dict.fromkeys(("ci95", "p", "p_adjusted")) | {"verdict": "no clear difference"}
        return comparison.within or comparison.model_copy(update=untested)

    @property
    def verdict(self) -> Column:
        return field(f"conclusion{self._suffix}")

    @property
    def difference(self) -> dict[str, Column]:
        return difference(self._suffix)

    def rate(self, key: str, interval: str) -> Column:
        return rate(key, interval + self._suffix)

    @property
    def name(self) -> str:
        return self.key.upper()

    @property
    def column(self) -> Column:
        return self.rate(self.key, self.interval_key)

    def of(self, score: Score | SweepScore) -> float | None:
        return score.cer if self.key == "cer" else score.wer

    def interval(self, score: Score | SweepScore) -> Interval | None:
        if self.within:
            return score.cer_ci95_within if self.key == "cer" else score.ci95_within
        return score.cer_ci95 if self.key == "cer" else score.ci95

    def on_dev(self, entry: RoundScore) -> float | None:
        return entry.dev_cer if self.key == "cer" else entry.dev_wer

    def by_seed(self, method: MethodResults) -> tuple[float, ...]:
        return method.cer_by_seed if self.key == "cer" else method.wer_by_seed

    def per_100(self, score: Score) -> str:
        found = self.of(score)
        return "no" if found is None else f"{100 * found:.1f}"

    def with_interval(self, score: Score) -> str:
        """As the terminal shows it."""
        if (found := self.of(score)) is None:
            return "no words"
        bounds = self.interval(score)
        return f"{found:.3f}" + (" ({:.3f}-{:.3f})".format(*bounds) if bounds else "")


LEADS: dict[Metric, Lead] = {
    "wer": Lead("wer", "ci95", "words"),
    "cer": Lead("cer", "cer_ci95", "characters"),
}


def lead_of(results: RecognitionResults) -> Lead:
    return LEADS[results.lead_metric].answering(results.lead_question)
