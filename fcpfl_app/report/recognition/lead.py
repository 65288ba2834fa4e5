"""The error rate that leads a report: WER, or CER for a language without spaces."""

from dataclasses import dataclass

from fcpfl_app.metrics.results.common import Interval
from fcpfl_app.metrics.results.recognition import (
    MethodResults,
    Metric,
    RoundScore,
    Score,
    SweepScore,
)
from fcpfl_app.report.table import Column, rate


@dataclass(frozen=True)
class Lead:
    key: Metric
    interval_key: str
    unit: str

    @property
    def name(self) -> str:
        return self.key.upper()

    @property
    def column(self) -> Column:
        return rate(self.key, self.interval_key)

    def of(self, score: Score | SweepScore) -> float | None:
        return score.cer if self.key == "cer" else score.wer

    def interval(self, score: Score | SweepScore) -> Interval | None:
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
