"""The clinical measures of a screening model. They are of the first seed, over all sites."""

from collections.abc import Mapping

from fcpfl_app.metrics.results.common import Frozen, Interval


class Figure(Frozen):
    """One measure, over the sites that could give it.

    Attributes:
        value: The measure.
        ci95: Its 95% interval over speakers. None if it cannot be estimated.
        speakers: The number of test speakers behind it.
        sites: The sites that gave it.
    """

    value: float
    ci95: Interval | None
    speakers: int
    sites: tuple[str, ...]


class LabelFigures(Frozen):
    """How well one label is told from all the others. A figure that no site gave is None.

    Attributes:
        auc: The chance that a case with the label is ranked above one without, at the same site.
        sensitivity: The share of cases with the label that are flagged for it.
        specificity: The share of cases without the label that are not flagged for it.
    """

    auc: Figure | None = None
    sensitivity: Figure | None = None
    specificity: Figure | None = None


class Decisions(Frozen):
    """The measures for one answer per recording, or one per person.

    Attributes:
        macro_f1: None where a score is predicted.
        rmse: None where labels are predicted.
        auc: The mean of the labels' AUC.
        labels: Each label's figures.
    """

    macro_f1: Figure | None = None
    rmse: Figure | None = None
    auc: Figure | None = None
    labels: Mapping[str, LabelFigures]


class Point(Frozen):
    """The test recordings in one range of a plot.

    Attributes:
        count: How many there are.
        x: Their mean probability, or their mean true score.
        y: The share of them that have the label, or their mean predicted score.
        y_sd: The standard deviation of what `y` is the mean of.
        sites: The sites that gave it.
    """

    count: int
    x: float
    y: float
    y_sd: float
    sites: tuple[str, ...]


class Clinical(Frozen):
    """What a clinician asks of one model.

    Attributes:
        by_recording: The measures with each recording as a case.
        by_person: The same for the mean answer over each person's recordings.
        groups: Macro-F1 or RMSE, as `groups[column][group]`.
        calibrated: Whether the probabilities were calibrated on training speakers.
        thresholds: The calibrated probability above which each label is flagged. None if there are
            none, or if each site has its own.
        reliability: Each label's observed share against its calibrated probability.
        predicted_against_true: The predicted score against the true one.
    """

    by_recording: Decisions
    by_person: Decisions
    groups: Mapping[str, Mapping[str, Figure]]
    calibrated: bool
    thresholds: Mapping[str, float] | None
    reliability: Mapping[str, tuple[Point, ...]]
    predicted_against_true: tuple[Point, ...]


class Shortcut(Frozen):
    """How well something that is not illness goes with the labels or scores.

    Attributes:
        explained: The share of the variation that it accounts for.
        p: The p-value of there being no association.
        predicts: Whether `p` is below 0.01 and `explained` is 0.05 or more.
    """

    explained: float
    p: float
    predicts: bool
