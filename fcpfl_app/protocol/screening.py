"""The messages of screening. One message carries many trials, folds and seeds."""

from collections.abc import Mapping
from typing import Annotated, Self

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
from fcpfl_app.corpus.splits import SplitSpec
from fcpfl_app.metrics.classification import ClassifierScores
from fcpfl_app.privacy.aggregation import shapes_of
from fcpfl_app.privacy.release import WEIGHT
from fcpfl_app.protocol.messages import DataReply, Reply, Request, ResultsText
from fcpfl_app.protocol.shapes import Shapes, up_to
from fcpfl_app.screening import forest
from fcpfl_app.screening.export import Card
from fcpfl_app.screening.names import FEATURE_SETS, FeatureSet, Paradigm, Settings
from fcpfl_app.screening.table import TEST
from fcpfl_app.speech.spec import Device

Fold = Annotated[int, Field(ge=TEST, le=LARGEST)]
_WIDEST = 8192  # features. ComParE has 6,373.
_WIDEST_EMBEDDING = 2048


def model_part(number: int) -> Part:
    return Part("shared", number)


def scaler_part(name: FeatureSet) -> Part:
    """A set's moments or scaler. It is numbered below zero, apart from the models."""
    return Part("shared", -1 - FEATURE_SETS.index(name))


class ScreeningSpec(Value):
    splits: SplitSpec
    folds: Count
    feature_sets: Items[FeatureSet]
    backbone: Text
    backbone_digest: Text | None  # None when no set needs one
    device: Device
    cache_gb: Positive
    labels: Items[Text] = []  # one order for all sites, known once they have enrolled


class ScreeningRequest(Request):
    task = "screening"

    spec: ScreeningSpec


class DescribeRecordingsReply(DataReply):
    wire_name = "Roster"
    discloses = (
        "Counts of recordings, speakers, seconds and rows left out, each label's name and number "
        "of speakers, and one hash of all the data"
    )

    labels: dict[str, Natural]  # speakers with each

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
        "Progress, the number of features, and then sums and sums of products of the features"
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
            return {"count": (1,), "sums": (width,), "squares": squares}

        return {scaler_part(name): moments(name) for name in self.spec.feature_sets if self.moments}


class Job(Value):
    """One shared model, trained on all folds but `fold`."""

    features: FeatureSet
    settings: Settings
    fold: Fold
    seed: Seed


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
        if self.noise and not (networks and len(self.label_weights) == len(self.spec.labels)):
            raise ValueError("noise needs networks, and a weight for each label")
        return self

    @property
    def epochs(self) -> int:
        return max((job.settings.steps for job in self.jobs.values()), default=0)

    def returns(self, sent: Mapping[Part, Weights]) -> dict[Part, Shapes]:
        def update(number: int, settings: Settings) -> Shapes:
            if settings.model == "mlp":
                return shapes_of(sent[model_part(number)])
            trees = settings.steps * len(self.spec.labels)
            nodes = trees * (2 ** (min(settings.max_depth, 32) + 1) - 1)
            return {n: (up_to(trees if n in ("size", "label") else nodes),) for n in forest.TYPES}

        return {
            model_part(number): {**update(number, job.settings), WEIGHT: (1,)}
            for number, job in self.jobs.items()
        }


class Candidate(Value):
    features: FeatureSet
    paradigm: Paradigm
    settings: Settings
    seeds: Items[Seed]
    folds: Items[Fold]
    models: Items[Items[Natural]] = []  # the shared ones' numbers, by seed and fold
    explain: bool = False  # also give each feature's importance
    keep: bool = False  # also store the model and its predictions at the site


class EvaluateClassifiersReply(Reply):
    wire_name = "Examined"
    discloses = (
        "Macro-F1, and on test its spread over people, accuracy, mean recall, confusion matrices "
        "and feature importances"
    )

    scores: dict[int, ClassifierScores]
    importance: dict[int, list[float]] = {}


class EvaluateClassifiersRequest(ScreeningRequest):
    """Asks the site to finish each candidate's training, and to score it."""

    wire_name = "Examine"
    reply = EvaluateClassifiersReply

    candidates: Numbered[Candidate]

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
    discloses = "The test scores of the commonest label, and of age and sex alone"

    scores: dict[str, ClassifierScores]


class EvaluateBaselinesRequest(ScreeningRequest):
    """Asks for the scores of the baselines that use no speech."""

    wire_name = "Compare"
    reply = EvaluateBaselinesReply


class DeliverClassifierRequest(ScreeningRequest):
    """Gives the site its copy of the results and of the shared classifier."""

    wire_name = "DeliverClassifier"

    results: ResultsText
    card: Card | None
