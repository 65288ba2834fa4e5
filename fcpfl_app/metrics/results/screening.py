"""The results of a screening run. Higher macro-F1 is better, and lower RMSE."""

from collections.abc import Mapping
from typing import Literal, Self

from pydantic import model_validator

from fcpfl_app.metrics.results.clinical import Clinical, Shortcut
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
    """Macro-F1 on a set of test speakers, or the errors of a predicted score.

    A run with a `target` has the attributes from `rmse` on, and any other run has macro-F1.

    Attributes:
        macro_f1: The mean F1 over the labels that the speakers have, averaged over seeds.
        ci95: The 95% interval of macro-F1 or RMSE over speakers and seeds. None if it cannot be
            estimated.
        macro_f1_by_seed: The macro-F1 of each seed. An exported model is the first seed's.
        speakers: The number of test speakers.
        rmse: The root of the mean squared error over recordings, averaged over seeds.
        rmse_by_seed: The RMSE of each seed.
        mae: The mean absolute error, likewise.
        mae_ci95: Its 95% interval.
        correlation: Pearson's r within a site, averaged over sites. None for a constant answer.
        correlation_ci95: Its 95% interval.
    """

    macro_f1: float | None = None
    ci95: Interval | None
    macro_f1_by_seed: tuple[float, ...] = ()
    speakers: int
    rmse: float | None = None
    rmse_by_seed: tuple[float, ...] = ()
    mae: float | None = None
    mae_ci95: Interval | None = None
    correlation: float | None = None
    correlation_ci95: Interval | None = None

    @property
    def value(self) -> float:
        """Macro-F1 or RMSE, whichever the run has."""
        return self.rmse or self.macro_f1 or 0.0

    @property
    def by_seed(self) -> tuple[float, ...]:
        """The same for each seed."""
        return self.rmse_by_seed or self.macro_f1_by_seed

    @model_validator(mode="after")
    def _has_a_value(self) -> Self:
        if (self.macro_f1 is None) == (self.rmse is None) or not self.by_seed:
            raise ValueError("a score needs either macro_f1 or rmse, with each seed's")
        return self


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

    The last four are None if the site withheld them because a label has too few speakers, and
    where a score is predicted.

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
    one_label: bool = False
    thin: bool = False
    accuracy: float | None = None
    uar: float | None = None
    confusion: tuple[tuple[int, ...], ...] | None = None
    classes: Mapping[str, LabelScore] | None = None


class ArmSiteScore(SiteScore, Arm):
    """The `SiteScore` of one `Arm`."""


class BaselineSiteScore(SiteScore):
    """The `SiteScore` of a classifier that does not use the speech.

    Attributes:
        baseline: "majority" for the commonest label, "mean" for the mean score over all sites,
            "site-mean" for the site's own, or "age-sex" for a regression on those two.
    """

    baseline: str


class ArmScore(ClassifierScore, Arm):
    """The `ClassifierScore` of one `Arm` over all sites, which are weighted by their speakers.

    Attributes:
        cv_macro_f1: The best trial's cross-validated macro-F1, or None if nothing was tuned.
        cv_rmse: The same where a score is predicted.
        settings: The hyperparameters that were used.
    """

    cv_macro_f1: float | None = None
    cv_rmse: float | None = None
    settings: Mapping[str, ConfigValue]


class ArmComparison(Comparison, Arm):
    """A `Comparison` of one `Arm` with local training on the same features and model."""


class FeatureImportance(Arm):
    """The features that one `Arm` relied on at one site, for the first seed.

    Attributes:
        site: The site's name.
        values: The rise in test loss when each feature is shuffled, largest first.
    """

    site: str
    values: Mapping[str, float]


class LeftOut(Frozen):
    """The federated arm, scored at each site after training at the others only.

    Attributes:
        overall: Its score over the sites.
        sites: Its score at each.
        comparisons: Against "federated", which all sites trained, and against each baseline.
    """

    overall: ClassifierScore
    sites: Mapping[str, ClassifierScore]
    comparisons: Mapping[str, Comparison]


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
        target: The column of scores that was predicted in place of labels, or None.
        transcripts: "manifest" or "recogniser", whichever gave the words of the transcript set.
        results: Each arm's score at each site.
        overall: Each arm's score over all sites.
        baselines: Each baseline's score at each site.
        baselines_overall: Each baseline's score over the sites that have it.
        chosen: Each paradigm's best arm by cross-validation, or its first if nothing was tuned.
        reference: The paradigm that `comparisons` is about. It is "personalised" when that was
            run, so it can differ from the exported one.
        comparisons: The reference against each other paradigm and each baseline.
        exported_comparisons: The same for the exported arm. Empty if that is the reference or
            there is none, and in results from before this field was added.
        kept_comparisons: Likewise for the arm that the sites keep.
        against_local: Each federated or personalised arm against local training.
        site_gains: A paradigm's best arm against local's, as `site_gains[paradigm][site]`.
        exported: The arm behind the run's `model/` folder, or None if only `local` was run. Of a
            personalised arm the folder holds only the shared part, which has no score of its own.
        kept_at_sites: The arm that each site keeps as `own-model/`, or None.
        importance: The features that the exported and the kept arm relied on.
        clinical: The clinical measures of those two arms, by paradigm.
        leave_one_site_out: The federated arm at a site that took no part, or None if not run.
        shortcuts: How well "site", "age" and a recording's "length" go with the labels or scores.
        protocol: The amounts of data and of traffic.
        synthetic, incidents, config, versions, privacy: See `Results`.
    """

    task: Literal["screening"]
    labels: tuple[str, ...]
    target: str | None = None
    transcripts: Literal["manifest", "recogniser"] | None = None
    results: tuple[ArmSiteScore, ...]
    overall: tuple[ArmScore, ...]
    baselines: tuple[BaselineSiteScore, ...]
    baselines_overall: Mapping[str, ClassifierScore]
    chosen: Mapping[str, Arm]
    reference: str
    comparisons: Mapping[str, Comparison]
    exported_comparisons: Mapping[str, Comparison] = {}
    kept_comparisons: Mapping[str, Comparison] = {}
    against_local: tuple[ArmComparison, ...]
    site_gains: Mapping[str, Mapping[str, Comparison]]
    exported: Arm | None
    kept_at_sites: Arm | None
    importance: tuple[FeatureImportance, ...]
    clinical: Mapping[str, Clinical] = {}
    leave_one_site_out: LeftOut | None = None
    shortcuts: Mapping[str, Shortcut] = {}
    protocol: ScreeningProtocol

    def comparisons_of(self, paradigm: str) -> Mapping[str, Comparison]:
        """The tests of the reference, exported or kept paradigm. Older results may have none."""
        if paradigm == self.reference:
            return self.comparisons
        if self.exported and paradigm == self.exported.paradigm:
            return self.exported_comparisons
        kept = self.kept_at_sites and paradigm == self.kept_at_sites.paradigm
        return self.kept_comparisons if kept else {}

    def unbeaten(self, paradigm: str) -> list[str]:
        """The baselines that this paradigm's model did not clearly beat. With any, do not use it.

        A random guess beats the commonest label on macro-F1. So "chance" is listed where nothing
        else is, and the AUC is not clearly above a half.
        """
        tests = self.comparisons_of(paradigm)
        wanted = dict.fromkeys(["mean" if self.target else "majority", *self.baselines_overall])
        left = [name for name in wanted if name not in tests or tests[name].verdict != "better"]
        if left or self.target or paradigm not in self.clinical:
            return left
        auc = self.clinical[paradigm].by_recording.auc
        return [] if auc and (auc.ci95 or [auc.value])[0] > 0.5 else ["chance"]

    def beats_baselines(self, paradigm: str) -> bool | None:
        """None if it beat all that there were, but no site gave ages."""
        return False if self.unbeaten(paradigm) else "age-sex" in self.baselines_overall or None

    @model_validator(mode="after")
    def _whole(self) -> Self:
        joined = [*self.site_gains, "local"] if self.site_gains else []
        models = [arm.paradigm for arm in (self.exported, self.kept_at_sites) if arm]
        require([self.reference, *joined, *models], self.chosen, "chosen")
        require(self.chosen, [self.reference, *self.comparisons], "comparisons")
        others = {*self.comparisons, *self.exported_comparisons, *self.kept_comparisons} - set(
            self.chosen
        )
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
