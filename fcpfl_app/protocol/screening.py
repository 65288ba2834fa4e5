"""The messages of screening. One message carries many trials, folds and seeds."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fcpfl_app.base.parts import Part
from fcpfl_app.base.values import (
    LARGEST,
    Count,
    Items,
    Natural,
    Numbered,
    Positive,
    Seed,
    Share,
    Text,
    Value,
    Weights,
)
from fcpfl_app.corpus.groups import Grouping
from fcpfl_app.corpus.splits import SplitSpec
from fcpfl_app.metrics.classification import ClassifierScores
from fcpfl_app.metrics.clinical import ClinicalScores
from fcpfl_app.metrics.regression import RegressionScores
from fcpfl_app.metrics.shortcuts import Association
from fcpfl_app.privacy.aggregation import shapes_of
from fcpfl_app.privacy.release import WEIGHT
from fcpfl_app.protocol.messages import DataReply, Reply, Request, ResultsText
from fcpfl_app.protocol.shapes import Shapes, up_to
from fcpfl_app.screening import forest
from fcpfl_app.screening.calibration import Calibration
from fcpfl_app.screening.export import Card
from fcpfl_app.screening.histograms import BINS
from fcpfl_app.screening.names import FEATURE_SETS, FeatureSet, Model, Paradigm, Settings, Source
from fcpfl_app.screening.scaling import LABELS, SCORE
from fcpfl_app.screening.table import TEST
from fcpfl_app.speech.spec import Device

Fold = Annotated[int, Field(ge=TEST, le=LARGEST)]
SPLITS, SUMS = "splits", "sums"
_WIDEST = 8192  # features. ComParE has 6,373.
_WIDEST_EMBEDDING = 2048


def model_part(number: int) -> Part:
    return Part("shared", number)


def scaler_part(name: FeatureSet, without: int = 0) -> Part:
    """A set's moments or scaler. It is numbered below zero, apart from the models."""
    return Part("shared", -1 - FEATURE_SETS.index(name) - 100 * without)


class ScreeningSpec(Value):
    splits: SplitSpec
    folds: Count
    feature_sets: Items[FeatureSet]
    backbone: Text
    backbone_digest: Text | None  # None when no set needs one
    device: Device
    cache_gb: Positive
    labels: Items[Text] = []  # one order for all sites, known once they have enrolled
    target: Text = ""  # the column of scores, in place of labels
    transcripts: Source | None = None  # known once they have enrolled, if the set is used
    sentence_model: Text = ""
    sentence_digest: Text | None = None

    @property
    def outputs(self) -> int:
        return 1 if self.target else len(self.labels)

    def card(
        self,
        features: FeatureSet,
        paradigm: Paradigm,
        settings: Settings,
        calibration: Calibration | None,
        synthetic: bool,
    ) -> Card:
        return Card(
            labels=self.labels,
            features=features,
            paradigm=paradigm,
            settings=settings,
            synthetic=synthetic,
            target=self.target,
            transcripts=self.transcripts if features == "transcript" else None,
            embeds_sentences=features == "transcript" and bool(self.sentence_digest),
            calibration=calibration,
        )


class ScreeningRequest(Request):
    task = "screening"

    spec: ScreeningSpec


class DescribeRecordingsReply(DataReply):
    wire_name = "Roster"
    discloses = (
        "Counts of recordings, speakers, seconds and rows left out, each label's name and number "
        "of speakers, whether all rows have text and audio, and one hash of all the data"
    )

    labels: dict[str, Natural]  # speakers with each
    all_typed: bool = False
    all_recorded: bool = True

    @property
    def size(self) -> int:
        return sum(amount.speakers for amount in self.splits.values())


class DescribeRecordingsRequest(ScreeningRequest):
    """Asks how many recordings the site holds, and with which labels."""

    wire_name = "Enrol"
    reply = DescribeRecordingsReply


class ExtractFeaturesReply(Reply):
    """With the moments of each feature set, once `done` is `total`."""

    wire_name = "Measured"
    discloses = (
        "Progress, the number of features, and then sums and sums of products of the features, "
        "with the count of each label or the sum and sum of squares of the scores"
    )

    done: Natural
    total: Natural
    widths: dict[FeatureSet, Count] = {}  # once it is done, if it has training rows


class ExtractFeaturesRequest(ScreeningRequest):
    """Asks the site to extract features for a while, so that progress can be shown."""

    wire_name = "Measure"
    reply = ExtractFeaturesReply

    seconds: Positive
    moments: bool = True  # False while the sites get ready for a masked sum of them
    widths: Annotated[
        dict[FeatureSet, Annotated[int, Field(ge=1, le=_WIDEST)]], Field(max_length=9)
    ] = {}  # for that sum

    def returns(self, sent: Mapping[Part, Weights]) -> dict[Part, Shapes]:
        def moments(name: FeatureSet) -> Shapes:
            paired = name == "wav2vec-pca"
            width = self.widths.get(name) or up_to(_WIDEST_EMBEDDING if paired else _WIDEST)
            squares = (width,) * (1 + paired)
            outcome = {SCORE: (2,)} if self.spec.target else {LABELS: (self.spec.outputs,)}
            return {"count": (1,), "sums": (width,), "squares": squares, **outcome}

        return {scaler_part(name): moments(name) for name in self.spec.feature_sets if self.moments}


class Job(Value):
    """One shared model, trained on all folds but `fold`."""

    features: FeatureSet
    settings: Settings
    fold: Fold
    seed: Seed
    without: Natural = 0  # the place, from 1, of a site that is left out

    @property
    def scaler(self) -> Part:
        return scaler_part(self.features, self.without)


class FitReply(Reply):
    """With an update for each job that has enough speakers here."""

    wire_name = "Fitted"
    discloses = "Trees or network weights, and how many recordings trained them"


class FitRequest(ScreeningRequest):
    """Asks for one round of training of each shared classifier."""

    wire_name = "Fit"
    reply = FitReply

    jobs: Numbered[Job]  # by the number of the model to start from
    round: Natural
    label_weights: Items[Share] = []  # under noise, where a site's own counts may not be used

    @model_validator(mode="after")
    def _noise_can_cover_it(self) -> Self:
        networks = all(job.settings.model == "mlp" for job in self.jobs.values())
        if self.noise and not (networks and len(self.label_weights) == self.spec.outputs):
            raise ValueError("noise needs networks, and a weight for each label")
        return self

    @property
    def epochs(self) -> int:
        return max((job.settings.steps for job in self.jobs.values()), default=0)

    def returns(self, sent: Mapping[Part, Weights]) -> dict[Part, Shapes]:
        def update(number: int, settings: Settings) -> Shapes:
            if settings.model == "mlp":
                return shapes_of(sent[model_part(number)])
            trees = settings.steps * self.spec.outputs
            nodes = trees * (2 ** (min(settings.max_depth, 32) + 1) - 1)
            return {n: (up_to(trees if n in ("size", "label") else nodes),) for n in forest.TYPES}

        return {
            model_part(number): {**update(number, job.settings), WEIGHT: (1,)}
            for number, job in self.jobs.items()
        }


class SumGradientsReply(Reply):
    wire_name = "Histograms"
    discloses = (
        "For each open branch of each tree, the model's errors summed within 16 fixed ranges of "
        "each feature. Ranges with too few speakers are joined to their neighbours"
    )


class SumGradientsRequest(ScreeningRequest):
    """Asks for the gradient histograms from which the next level of each tree is grown."""

    wire_name = "Histogram"
    reply = SumGradientsReply
    coarse = True

    jobs: Numbered[Job]  # by the number of the model, which has its open trees as SPLITS

    def returns(self, sent: Mapping[Part, Weights]) -> dict[Part, Shapes]:
        def shape(number: int, job: Job) -> Shapes:
            nodes = sent[model_part(number)][SPLITS].shape[1] + 1
            return {SUMS: (2, self.spec.outputs, nodes, len(sent[job.scaler]["deviation"]), BINS)}

        return {model_part(number): shape(number, job) for number, job in self.jobs.items()}


class CalibrateReply(Reply):
    wire_name = "Calibrated"
    discloses = "The slope and curvature of the log loss, summed over all training recordings"


class CalibrateRequest(ScreeningRequest):
    """Asks for one step of calibrating the shared classifier on its cross-validation folds."""

    wire_name = "Calibrate"
    reply = CalibrateReply

    features: FeatureSet
    model: Model  # each fold's is sent under that fold's number
    point: Items[float]

    def returns(self, sent: Mapping[Part, Weights]) -> dict[Part, Shapes]:
        size = self.spec.outputs + 1
        return {model_part(0): {"gradient": (size,), "hessian": (size, size)}}


class Candidate(Value):
    features: FeatureSet
    paradigm: Paradigm
    settings: Settings
    seeds: Items[Seed]
    folds: Items[Fold]
    models: Items[Items[Natural]] = []  # the shared ones' numbers, by seed and fold
    explain: bool = False  # also give each feature's importance, and the clinical measures
    keep: bool = False  # also store the model and its predictions at the site
    without: Natural = 0  # as in a job
    calibrate: bool = False  # the site does so itself, unless `calibration` is given
    fold_models: Items[Natural] = []  # for that: the shared ones' numbers, by fold
    calibration: Calibration | None = None

    @property
    def scaler(self) -> Part:
        return scaler_part(self.features, self.without)


Scores = ClassifierScores | RegressionScores


class EvaluateClassifiersReply(Reply):
    wire_name = "Examined"
    discloses = (
        "Macro-F1 or a score's errors. On test also their spread over people, accuracy, recall, "
        "confusion matrices, correlation, AUC, sensitivity, specificity, feature importances, "
        "summed predictions within fixed ranges, and scores for the groups that the policy allows"
    )

    scores: dict[int, Scores]
    importance: dict[int, list[float]] = {}
    clinical: dict[int, ClinicalScores] = {}


class EvaluateClassifiersRequest(ScreeningRequest):
    """Asks the site to finish each candidate's training, and to score it."""

    wire_name = "Examine"
    reply = EvaluateClassifiersReply

    candidates: Numbered[Candidate]
    groupings: Items[Grouping] = []

    @model_validator(mode="after")
    def _scores_every_fold_once(self) -> Self:
        """A choice of folds could make a score almost wholly one person's."""
        whole = [TEST], list(range(self.spec.folds))
        if any(candidate.folds not in whole for candidate in self.candidates.values()):
            raise ValueError("a candidate is scored on test, or on all folds")
        return self

    @property
    def epochs(self) -> int:
        every = [candidate.settings for candidate in self.candidates.values()]
        return max(
            (s.steps * (s.rounds if s.model == "mlp" else 1) + s.personal_steps for s in every),
            default=0,
        )


class EvaluateBaselinesReply(Reply):
    wire_name = "Compared"
    discloses = (
        "The test scores of the commonest label or mean score, and of age and sex alone. How well "
        "age and a recording's length go with the labels or scores in training"
    )

    scores: dict[str, Scores]
    associations: dict[Literal["age", "length"], Association] = {}


class EvaluateBaselinesRequest(ScreeningRequest):
    """Asks for the scores of the baselines that use no speech."""

    wire_name = "Compare"
    reply = EvaluateBaselinesReply

    mean: float | None = None  # of the scores in all the sites' training


class RecordVerdictRequest(ScreeningRequest):
    """Tells the site whether the kind of model that it keeps clearly beat the baselines."""

    wire_name = "Verdict"

    beats_baselines: bool | None


class DeliverClassifierRequest(ScreeningRequest):
    """Gives the site its copy of the results and of the shared classifier."""

    wire_name = "DeliverClassifier"

    results: ResultsText
    card: Card | None
