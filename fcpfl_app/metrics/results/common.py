"""The parts of results.json that recognition and screening share."""

from collections.abc import Collection, Iterable, Mapping
from typing import Literal

from pydantic import BaseModel, ConfigDict

RESULTS, RESULTS_FORMAT = "results.json", 1

Interval = tuple[float, float]
ConfigValue = bool | int | float | str
Verdict = Literal["better", "worse", "no clear difference"]
Conclusion = Literal[Verdict, "too little data"]


class Frozen(BaseModel):
    """An immutable part of the results. A later release may add keys, so unknown ones pass."""

    model_config = ConfigDict(frozen=True, extra="ignore", allow_inf_nan=False)


def require(names: Iterable[str], present: Collection[str], where: str) -> None:
    """For validators: one part of the results names entries that another must hold."""
    if missing := [name for name in names if name not in present]:
        raise ValueError(f"{where} lacks {missing[0]!r}")


class Comparison(Frozen):
    """A paired test of one model against another, for new speakers like those who were tested.

    Attributes:
        difference: The model's score minus the other's. Below zero is better for WER and RMSE,
            and above zero is better for macro-F1.
        ci95: The 95% interval of the difference, not corrected for multiple comparisons. None if
            there is one speaker, or if every speaker moved alike.
        p: The two-sided p-value. None with fewer than five speakers.
        effect_size: Cohen's d over speakers, or None if it cannot be estimated.
        p_adjusted: `p` after Holm's correction for the comparisons in the same table.
        verdict: "better" or "worse" if `p_adjusted` is below 0.05, and otherwise
            "no clear difference", which does not mean equal. It says that even if no test could
            be made, so show people `conclusion`.
        same_as: The method whose training this one shares, if any. The two are tested once.
        within: The test for these same speakers, which resamples each one's utterances. It needs
            one speaker and five utterances, and has no effect size. None for screening, and in
            older results.
    """

    difference: float
    ci95: Interval | None
    p: float | None
    effect_size: float | None
    p_adjusted: float | None
    verdict: Verdict
    same_as: str | None = None
    within: "Comparison | None" = None

    @property
    def conclusion(self) -> Conclusion:
        """`verdict`, or "too little data" if no test could be made."""
        return "too little data" if self.p is None else self.verdict


class Incident(Frozen):
    """A time when a site was away, late or rejected.

    Attributes:
        site: The site's name.
        during: What the run was doing.
        text: What happened.
    """

    site: str
    during: str
    text: str


class DataAmount(Frozen):
    """An amount of speech.

    Attributes:
        utterances: The number of utterances.
        speakers: The number of people who spoke them.
        seconds: Their total length.
    """

    utterances: int
    speakers: int
    seconds: float


class SiteAmounts(Frozen):
    """What one site brought to the run.

    Attributes:
        splits: The amount of speech in each split.
        left_out: How many rows were unusable, by reason.
        withheld: The splits that went unused because they have too few speakers.
    """

    splits: Mapping[str, DataAmount]
    left_out: Mapping[str, int]
    withheld: tuple[str, ...]


class Privacy(Frozen):
    """How the sites' contributions were protected.

    Attributes:
        secure_aggregation: Whether the coordinator saw updates and sums only as sums over sites.
        epsilon: The most that any site spent in this run, for each patient. None without
            differential privacy.
        delta: The delta that goes with `epsilon`, or None likewise.
        outside: What left the sites without noise, and so is outside that guarantee.
        hidden_scores: In a hospital's copy, the sites whose own scores are left out of it.
    """

    secure_aggregation: bool = False
    epsilon: float | None = None
    delta: float | None = None
    outside: tuple[str, ...] = ()
    hidden_scores: tuple[str, ...] = ()


class Results(Frozen):
    """What every run records.

    Attributes:
        synthetic: Whether any of the speech was synthetic. If so, the numbers say nothing about
            patients.
        incidents: Each time that a site was away, late or rejected.
        config: The run's config, by key as it is written in config.toml.
        versions: The versions of fcpfl and of the main libraries.
        privacy: The protections that were used. Older runs had none.
    """

    synthetic: bool
    incidents: tuple[Incident, ...]
    config: Mapping[str, ConfigValue]
    versions: Mapping[str, str]
    privacy: Privacy = Privacy()
