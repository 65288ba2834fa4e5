"""The results of a screening run. Scores are fractions, and higher is better."""

from collections.abc import Mapping
from typing import Literal, Self

from pydantic import model_validator

from fcpfl_app.metrics.results.common import (
    Comparison,
    ConfigValue,
    Frozen,
    Interval,
    Results,
    SiteAmounts,
    require,
)


class Arm(Frozen):
    """One way to build a classifier.

    Attributes:
        features: The feature set, such as "egemaps".
        model: The kind of classifier, such as "mlp".
        paradigm: How it was trained: "centralised", "local", "federated" or "personalised".
    """

    features: str
    model: str
    paradigm: str

    @property
    def arm(self) -> "Arm":
        """These three attributes alone, for telling whether two rows are about the same arm."""
        return Arm(features=self.features, model=self.model, paradigm=self.paradigm)


class ClassifierScore(Frozen):
    """Macro-F1 on a set of test speakers.

    Attributes:
        macro_f1: The mean F1 over the labels that the speakers have, averaged over seeds.
        ci95: Its 95% interval over speakers and seeds. None if it cannot be estimated.
        macro_f1_by_seed: The macro-F1 of each seed. An exported model is the first seed's.
        speakers: The number of test speakers.
    """

    macro_f1: float
    ci95: Interval | None
    macro_f1_by_seed: tuple[float, ...]
    speakers: int


class LabelScore(Frozen):
    """How well one label was found.

    Attributes:
        precision: The share of recordings given this label that have it. None if none was.
        recall: The share of recordings with this label that were given it. None if none has it.
    """

    precision: float | None
    recall: float | None


class SiteScore(ClassifierScore):
    """A `ClassifierScore` at one site, with details.

    The last four are None if the site withheld them because a label has too few speakers.

    Attributes:
        site: The site's name.
        one_label: Whether all its test speakers have one label, so that a constant answer scores 1.
        thin: Whether a label has so few test speakers that the interval may be too narrow.
        accuracy: The share of recordings that were labelled rightly.
        uar: The unweighted average recall over labels.
        confusion: Recordings as `confusion[truth][prediction]`, in the order of the run's
            `labels`, summed over seeds.
        classes: Each label's precision and recall.
    """

    site: str
    one_label: bool
    thin: bool
    accuracy: float | None
    uar: float | None
    confusion: tuple[tuple[int, ...], ...] | None
    classes: Mapping[str, LabelScore] | None


class ArmSiteScore(SiteScore, Arm):
    """The `SiteScore` of one `Arm`."""


class BaselineSiteScore(SiteScore):
    """The `SiteScore` of a classifier that does not use the speech.

    Attributes:
        baseline: "majority" for the commonest label, or "age-sex" for a regression on those two.
    """

    baseline: str


class ArmScore(ClassifierScore, Arm):
    """The `ClassifierScore` of one `Arm` over all sites, which are weighted by their speakers.

    Attributes:
        cv_macro_f1: The best trial's cross-validated macro-F1, or None if nothing was tuned.
        settings: The hyperparameters that were used.
    """

    cv_macro_f1: float | None
    settings: Mapping[str, ConfigValue]


class ArmComparison(Comparison, Arm):
    """A `Comparison` of one `Arm` with local training on the same features and model."""


class FeatureImportance(Arm):
    """The features that one `Arm` relied on at one site, for the first seed.

    Attributes:
        site: The site's name.
        values: The rise in test log loss when each feature is shuffled, largest first.
    """

    site: str
    values: Mapping[str, float]


class ScreeningSite(SiteAmounts):
    """A site's `SiteAmounts`, and one addition.

    Attributes:
        labels: The number of speakers with each label.
    """

    labels: Mapping[str, int]


class ScreeningProtocol(Frozen):
    """How the run was carried out, and on what.

    Attributes:
        simulated: Whether the sites were simulated on one machine.
        averaged_sites: The sites that scored every arm. Only they are in the means.
        exchanges: How many times the coordinator wrote to the sites and waited for them.
        bytes_up: What the sites sent.
        bytes_down: What the sites received.
        sites: What each site brought.
    """

    simulated: bool
    averaged_sites: tuple[str, ...]
    exchanges: int
    bytes_up: int
    bytes_down: int
    sites: Mapping[str, ScreeningSite]


class ScreeningResults(Results):
    """A screening run's results.json.

    Attributes:
        task: Always "screening".
        labels: The labels, in the order that confusion matrices use.
        results: Each arm's score at each site.
        overall: Each arm's score over all sites.
        baselines: Each baseline's score at each site.
        baselines_overall: The score over all sites of each baseline that they all have.
        chosen: Each paradigm's best arm by cross-validation.
        reference: The paradigm that `comparisons` is about. It is "personalised" when that was
            run, so it can differ from the exported one.
        comparisons: The reference against each other paradigm and each baseline.
        exported_comparisons: The same for the exported arm. Empty if that is the reference or
            there is none, and in results from before this field was added.
        against_local: Each federated or personalised arm against local training.
        site_gains: A paradigm's best arm against local's, as `site_gains[paradigm][site]`.
        exported: The arm behind the run's `model/` folder, or None if only `local` was run. Of a
            personalised arm the folder holds only the shared part, which has no score of its own.
        kept_at_sites: The arm that each site keeps as `own-model/`, or None.
        importance: The features that the exported and the kept arm relied on.
        protocol: The amounts of data and of traffic.
        synthetic, incidents, config, versions, privacy: See `Results`.
    """

    task: Literal["screening"]
    labels: tuple[str, ...]
    results: tuple[ArmSiteScore, ...]
    overall: tuple[ArmScore, ...]
    baselines: tuple[BaselineSiteScore, ...]
    baselines_overall: Mapping[str, ClassifierScore]
    chosen: Mapping[str, Arm]
    reference: str
    comparisons: Mapping[str, Comparison]
    exported_comparisons: Mapping[str, Comparison] = {}
    against_local: tuple[ArmComparison, ...]
    site_gains: Mapping[str, Mapping[str, Comparison]]
    exported: Arm | None
    kept_at_sites: Arm | None
    importance: tuple[FeatureImportance, ...]
    protocol: ScreeningProtocol

    @model_validator(mode="after")
    def _whole(self) -> Self:
        joined = [*self.site_gains, "local"] if self.site_gains else []
        models = [arm.paradigm for arm in (self.exported, self.kept_at_sites) if arm]
        require([self.reference, *joined, *models], self.chosen, "chosen")
        require(self.chosen, [self.reference, *self.comparisons], "comparisons")
        others = {*self.comparisons, *self.exported_comparisons} - set(self.chosen)
        require(sorted(others), self.baselines_overall, "baselines_overall")
        require(["backbone", "folds", "test-seeds", "trials"], self.config, "config")
        for paradigm, arm in self.chosen.items():
            require([paradigm], [r.paradigm for r in self.overall if r.arm == arm], "overall")
            sites = [row.site for row in self.results if row.arm == arm]
            shown = set(self.protocol.averaged_sites) - set(self.privacy.hidden_scores)
            require(sorted(shown), sites, f"results for {paradigm}")
        for gains in self.site_gains.values():
            require(gains, self.protocol.averaged_sites, "protocol.averaged_sites")
        for matrix in filter(None, (row.confusion for row in self.results)):
            if {len(matrix), *map(len, matrix)} != {len(self.labels)}:
                raise ValueError("a confusion matrix does not fit the labels")
        return self
