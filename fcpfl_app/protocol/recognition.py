"""The messages of speech recognition."""

from collections.abc import Iterable, Mapping
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from fcpfl_app.base.parts import SHARED, Level, OwnKind, Part
from fcpfl_app.base.values import (
    Count,
    Items,
    Natural,
    NonNegative,
    Numbered,
    Positive,
    Seed,
    Text,
    Value,
    Weights,
)
from fcpfl_app.clustering.queries import QueryBatch
from fcpfl_app.corpus.groups import Grouping
from fcpfl_app.corpus.splits import SplitSpec
from fcpfl_app.metrics.counts import ErrorCounts
from fcpfl_app.metrics.results.recognition import Metric, Prompts
from fcpfl_app.privacy.aggregation import shapes_of
from fcpfl_app.privacy.release import WEIGHT
from fcpfl_app.protocol.messages import DataReply, Reply, Request, ResultsText, Split
from fcpfl_app.protocol.shapes import Shapes
from fcpfl_app.recognition.layout import Layout
from fcpfl_app.speech.decoder_spec import DecoderSpec, Digest
from fcpfl_app.speech.spec import Device, ModelSpec, TrainingSpec

MAX_ALTERNATIVES = 8  # decoders that one request may try
Total = Annotated[int, Field(ge=0, le=10**12)]


class RecognitionSpec(Value):
    splits: SplitSpec
    model: ModelSpec
    backbone_digest: Text
    device: Device
    cache_gb: Positive


class RecognitionRequest(Request):
    task = "asr"

    spec: RecognitionSpec


class DescribeDataReply(DataReply):
    wire_name = "Census"
    discloses = (
        "Counts of utterances, speakers, seconds, dev and test words and rows left out, counts of "
        "test rows whose text or speaker is in training, whether the dev rows were set aside from "
        "training, whether the site lacks the coordinator's language model, and one hash of all "
        "the data"
    )

    withheld_groups: list[str]
    test_words: int
    dev_words: Total
    dev_from_train: bool
    lacks_language_model: bool
    seen_texts: Natural
    seen_speakers: Natural


class DescribeDataRequest(RecognitionRequest):
    """Asks how much speech the site holds."""

    wire_name = "Survey"
    reply = DescribeDataReply

    groupings: Items[Grouping]
    language_model: Digest | None = None  # of the user's own


class DeliverLanguageModelRequest(Request):
    """Gives the site the file of the coordinator's own language model."""

    wire_name = "DeliverLanguageModel"
    task = "asr"
    array: ClassVar[str] = "file"  # its bytes travel under this name in the shared part

    digest: Digest


class PrepareRequest(RecognitionRequest):
    """Asks the site to fill its cache."""

    wire_name = "Prepare"

    # What to cache for each split, beside its frozen states.
    features: dict[Split, Items[Text]] = Field(max_length=3)
    # The splits on which the pre-trained model's output will be decoded by beam search.
    posteriors: list[Literal["dev", "test"]] = Field(default=[], max_length=2)


class ClusterSumsReply(Reply):
    wire_name = "Sums"
    discloses = (
        "Sums and histograms of speech features, overall and for each candidate cluster, from "
        "which the clusters are found, or else that the policy forbids them"
    )

    forbidden: bool = False


class ClusterSumsRequest(RecognitionRequest):
    """Asks for sums over the training utterances, if the coordinator holds no speech."""

    wire_name = "Add"
    reply = ClusterSumsReply

    batch: QueryBatch  # its arrays, and the sums, travel as the shared part

    def returns(self, sent: Mapping[Part, Weights]) -> dict[Part, Shapes]:
        return {SHARED: self.batch.wanted}


class RouteReply(Reply):
    wire_name = "Usage"
    discloses = "Summed memberships and counts of training utterances, for each cluster"

    weights: list[NonNegative]  # Eq. 6's summed memberships
    members: list[Natural]
    stable: Natural
    boundary: Natural
    unused: Natural

    @property
    def utterances(self) -> int:
        return self.stable + self.boundary + self.unused

    @classmethod
    def hidden(cls, site: str, utterances: int) -> Self:
        """What the coordinator knows of a site whose usage was masked."""
        return cls(site=site, weights=[], members=[], stable=0, boundary=0, unused=utterances)

    def by_network(self, layout: Layout) -> list[float]:
        """A network that mixes adapters learns from every utterance."""
        if not self.weights:
            return [self.utterances] * len(layout.networks)
        return [self.utterances] if layout.mixes_adapters else self.weights


class RouteRequest(RecognitionRequest):
    """Asks how the training utterances fall into the clusters."""

    wire_name = "Route"
    reply = RouteReply

    layout: Layout

    @property
    def totals(self) -> Shapes:
        each = dict.fromkeys(("weights", "members"), (self.layout.router.clusters,))
        return each | dict.fromkeys(("stable", "boundary", "unused"), (1,))


class ModelRequest(RecognitionRequest):
    """It comes with the parts that the coordinator holds. The site adds its own."""

    layout: Layout
    trial: Text  # names the site's own parts and its file of test transcripts
    own_round: Count | None = None  # in which the site last trained its own parts


class TrainReply(Reply):
    wire_name = "Update"
    discloses = (
        "Trained weights of the recogniser's shared and cluster parts, how much each counts, and "
        "the summed loss"
    )

    loss: float
    weight: float  # of the utterances in `loss`


class TrainRequest(ModelRequest):
    """Asks for one round of training."""

    wire_name = "Train"
    reply = TrainReply

    round: Count
    best_own_round: Count | None = None  # whose own parts the site must go on keeping
    seeds: Numbered[Seed]  # for each network to train
    recipe: TrainingSpec
    fewest_steps: Natural = 0  # the site adds epochs until it has so many
    trains_on_all: bool
    averaging: Literal["membership", "equal"]
    half: bool = False  # whether the update is to be rounded to 16 bits

    @property
    def epochs(self) -> int:
        return max(self.recipe.epochs, self.fewest_steps)

    @model_validator(mode="after")
    def _noise_can_cover_it(self) -> Self:
        if self.noise and (len(self.layout.networks) > 1 or self.layout.router.blocks):
            raise ValueError("noise needs a model without clusters")
        return self

    @property
    def totals(self) -> Shapes:
        return {"loss": (1,), "weight": (1,)}

    def returns(self, sent: Mapping[Part, Weights]) -> dict[Part, Shapes]:
        return {part: {**shapes_of(weights), WEIGHT: (1,)} for part, weights in sent.items()}


class WholeModelRequest(ModelRequest):
    """A large model comes in several messages, in the order of its networks."""

    networks: Items[Natural]  # those in this message

    @property
    def first(self) -> bool:
        return 0 in self.networks

    @property
    def last(self) -> bool:
        return len(self.layout.networks) - 1 in self.networks


class ErrorSums(Value):
    """Enough to choose on dev, where no interval is needed."""

    errors: Total = 0
    words: Total = 0
    character_errors: Total = 0
    characters: Total = 0

    @classmethod
    def total(cls, parts: Iterable["ErrorSums | ErrorCounts"]) -> Self:
        every = list(parts)
        return cls(**{name: sum(getattr(p, name) for p in every) for name in cls.model_fields})

    def errors_in(self, metric: Metric) -> int:
        return self.errors if metric == "wer" else self.character_errors


class EvaluateReply(Reply):
    wire_name = "Scores"
    discloses = (
        "Summed errors, words and characters and their spread over speakers. On test, also their "
        "spread over a speaker's utterances, pooled over the speakers, and all these figures for "
        "the texts that do and do not occur in the site's training rows, and for each "
        "group that the policy allows, with the groups' names. With beam search, the overall sums "
        "also under greedy decoding (test), or under each decoder that is tried (dev)"
    )

    complete: bool = True  # False while more of the model is to come
    total: ErrorCounts | None = None
    groups: dict[str, dict[str, ErrorCounts]] = {}
    # Empty if either kind has too few speakers. None on dev, and in older checkpoints.
    prompts: dict[Prompts, ErrorCounts] | None = None
    greedy: ErrorCounts | None = None  # on test, if the decoder is not greedy itself
    alternatives: list[ErrorSums] = Field(default=[], max_length=MAX_ALTERNATIVES)

    @property
    def sums(self) -> ErrorSums:
        return ErrorSums.total([self.total] if self.total else [])


class EvaluateRequest(WholeModelRequest):
    """Asks for a model's errors on the dev or test utterances."""

    wire_name = "Score"
    reply = EvaluateReply

    split: Literal["dev", "test"]
    groupings: Items[Grouping]
    pretrained: bool = False  # the backbone as it comes, for which no part is sent
    personalised: bool = False  # the model that the site made for this trial. Nor is one then.
    decoder: DecoderSpec = DecoderSpec()
    alternatives: list[DecoderSpec] = Field(default=[], max_length=MAX_ALTERNATIVES)

    @model_validator(mode="after")
    def _chooses_on_dev(self) -> Self:
        if self.alternatives and self.split != "dev":
            raise ValueError("decoders are compared on dev only")
        return self

    @property
    def wants_greedy(self) -> bool:
        return self.split == "test" and self.decoder.kind != "greedy"


class PersonaliseReply(Reply):
    wire_name = "Personalised"
    discloses = (
        "Summed errors, words and characters on dev, and whether the site kept a part of its own, "
        "a part for any patient, and its own phrases. No part, phrase or patient's id leaves"
    )

    complete: bool = True  # False while more of the model is to come
    kept: list[OwnKind] = Field(default=[], max_length=3)
    dev: ErrorSums = ErrorSums()


class PersonaliseRequest(WholeModelRequest):
    """Asks the site to add its own parts to a model, and to keep them."""

    wire_name = "Personalise"
    reply = PersonaliseReply

    level: Level
    phrases: bool  # whether the decoder may learn those of the training rows
    recipe: TrainingSpec
    most_rounds: Count
    seed: Seed
    decoder: DecoderSpec

    @property
    def epochs(self) -> int:
        return self.recipe.epochs * self.most_rounds

    @model_validator(mode="after")
    def _phrases_can_count(self) -> Self:
        if self.phrases and self.decoder.kind != "beam":
            raise ValueError("phrases need beam search")
        return self


class DeliverModelRequest(WholeModelRequest):
    """Gives the site its copy of the results and of the model."""

    wire_name = "Deliver"

    method: Text
    synthetic: bool
    decoder: DecoderSpec
    vad: bool = False  # whether the model looks for a voice before it transcribes
    personalised: bool = False  # whether the site also makes a folder of its personalised model
    results: ResultsText  # empty but in the last message
