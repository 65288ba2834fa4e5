"""What travels for screening. One message carries many trials, folds and seeds."""

from collections.abc import Mapping
from typing import ClassVar

from fcpfl_app.base.values import Value, Weights
from fcpfl_app.corpus.manifest import TaskName
from fcpfl_app.corpus.splits import SplitSpec
from fcpfl_app.corpus.summary import Amount
from fcpfl_app.corpus.usable import Reason
from fcpfl_app.metrics.classification import ClassifierScores
from fcpfl_app.protocol.messages import Reply, Task
from fcpfl_app.screening.export import Card
from fcpfl_app.screening.names import FEATURE_SETS, FeatureSet, Paradigm, Settings


def scaler_slot(name: FeatureSet) -> int:
    """Where a set's moments or scaler lie among a parcel's models."""
    return -1 - FEATURE_SETS.index(name)


class ScreeningSpec(Value):
    protocol: SplitSpec
    folds: int
    feature_sets: list[FeatureSet]
    backbone: str
    backbone_digest: str | None  # None when no set needs one
    device: str
    cache_gb: float
    labels: list[str] = []  # one order for all sites, known once they have enrolled


class Screening(Task):
    task: ClassVar[TaskName] = "screening"
    design: ScreeningSpec


class Roster(Reply):
    splits: dict[str, Amount]
    labels: dict[str, int]  # speakers with each
    left_out: dict[Reason, int]
    withheld: list[str]
    synthetic: bool
    fingerprint: str

    @property
    def size(self) -> int:
        return sum(amount.speakers for amount in self.splits.values())


class Enrol(Screening):
    reply = Roster


class Measured(Reply):
    """With the moments of each feature set, once `done` is `total`."""

    done: int
    total: int


class Measure(Screening):
    """Extract features for about `seconds`, so that progress can be shown."""

    reply = Measured
    seconds: float

    def returns(self, sent: Mapping[int, Weights]) -> dict[int, set[str]]:
        return {scaler_slot(n): {"count", "sums", "squares"} for n in self.design.feature_sets}


class Job(Value):
    """One shared model, trained on all folds but `fold`."""

    features: FeatureSet
    settings: Settings
    fold: int
    seed: int


class Fitted(Reply):
    """With an update for each job that has enough speakers here."""

    sizes: dict[int, int]


class Fit(Screening):
    """One round of each job, from the model in the slot of the same number."""

    reply = Fitted
    jobs: dict[int, Job]
    round: int

    def returns(self, sent: Mapping[int, Weights]) -> dict[int, set[str]]:
        return {slot: set(sent[slot]) for slot in self.jobs}


class Candidate(Value):
    features: FeatureSet
    paradigm: Paradigm
    settings: Settings
    seeds: list[int]
    folds: list[int]
    slots: list[list[int]] = []  # the shared models, by seed and fold
    explain: bool = False  # also give each feature's importance
    keep: bool = False  # also store the model and its predictions at the site


class Examined(Reply):
    marks: dict[int, ClassifierScores]
    importance: dict[int, list[float]] = {}


class Examine(Screening):
    """Finish each candidate's training at the site, and score it."""

    reply = Examined
    candidates: dict[int, Candidate]


class Compared(Reply):
    marks: dict[str, ClassifierScores]


class Compare(Screening):
    """Score the baselines that do not listen."""

    reply = Compared


class DeliverClassifier(Screening):
    """The site's own copy of the results, and of the shared model in slot 0."""

    results: str
    card: Card | None
