"""What travels between the coordinator and a site. Screening adds its own kinds.

A message is one of these values as JSON, plus model weights by cluster. A field that is not
declared here cannot be sent.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Generic, Literal, TypeVar

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, RecordDict
from safetensors import SafetensorError
from safetensors.numpy import load, save

from fcpfl_app.base.values import Value, Weights
from fcpfl_app.clustering.queries import QueryBatch
from fcpfl_app.clustering.router import Router
from fcpfl_app.corpus.groups import Grouping
from fcpfl_app.corpus.manifest import TaskName
from fcpfl_app.corpus.splits import SplitSpec
from fcpfl_app.corpus.summary import Amount
from fcpfl_app.corpus.usable import Reason
from fcpfl_app.metrics.counts import ErrorCounts
from fcpfl_app.recognition.export import Card
from fcpfl_app.speech.spec import ModelSpec, TrainingSpec

POOLED = ""  # in place of a site's name: all simulated sites' rows together
Split = Literal["train", "dev", "test"]


class RecognitionSpec(Value):
    protocol: SplitSpec
    model: ModelSpec
    backbone_digest: str
    device: str
    cache_gb: float


class Hello(Value):
    pass


class Presence(Value):
    """A real node names its site. A simulated one gives its place among the nodes."""

    site: str | None = None
    partition: int | None = None
    partitions: int | None = None


class Reply(Value):
    site: str


class Done(Reply):
    pass


class Failure(Value):
    """A code in place of the error's text, which could name a file or a patient."""

    site: str
    code: Literal["input", "policy", "backbone", "extra", "diverged", "memory", "disk", "internal"]


class Task(Value):
    task: ClassVar[TaskName]
    reply: ClassVar[type[Reply]] = Done
    site: str
    run: str = ""  # names the folder for the site's own copy
    fingerprint: str = ""  # of the data that the site enrolled with

    def returns(self, sent: Mapping[int, Weights]) -> dict[int, set[str]]:
        """The arrays that may go back with the reply, by slot."""
        return {}


class Recognition(Task):
    task: ClassVar[TaskName] = "asr"
    setting: RecognitionSpec


class Census(Reply):
    splits: dict[Split, Amount]
    left_out: dict[Reason, int]
    withheld: list[Split]
    withheld_groups: list[str]
    test_words: int
    seen_texts: int
    seen_speakers: int
    synthetic: bool
    fingerprint: str


class Survey(Recognition):
    reply = Census
    groupings: list[Grouping]


class Prepare(Recognition):
    features: dict[Split, list[str]]  # what to cache for each split, beside its frozen states


class Sums(Reply):
    """They come in slot 0."""


class Add(Recognition):
    """Sums over the training utterances' features, from which the coordinator finds clusters."""

    reply = Sums
    question: QueryBatch  # its arrays come in slot 0

    def returns(self, sent: Mapping[int, Weights]) -> dict[int, set[str]]:
        return {0: set(self.question.wanted)}


class Usage(Reply):
    """The site's training utterances under a router."""

    weights: list[float]  # Eq. 6's summed memberships
    members: list[int]
    stable: int
    boundary: int
    unused: int

    @property
    def utterances(self) -> int:
        return self.stable + self.boundary + self.unused

    def by_model(self, router: Router) -> list[float]:
        """A blend's one model learns from every utterance."""
        return [self.utterances] if router.blended else self.weights


class Route(Recognition):
    reply = Usage
    router: Router


class Update(Reply):
    loss: float
    weight: float


class Train(Recognition):
    reply = Update
    router: Router
    trains_on_all: bool
    recipe: TrainingSpec
    seeds: dict[int, int]  # by cluster; the models come with the message

    def returns(self, sent: Mapping[int, Weights]) -> dict[int, set[str]]:
        return {cluster: set(model) for cluster, model in sent.items()}


class Scores(Reply):
    total: ErrorCounts | None = None
    groups: dict[str, dict[str, ErrorCounts]] = {}


class Score(Recognition):
    """Large models come a cluster at a time, under one `token`. The last message gets scores."""

    reply = Scores
    router: Router | None  # None scores the pre-trained model
    split: Split
    groupings: list[Grouping]
    token: str
    last: bool
    label: str  # names the file of test transcripts, which stays at the site


class Deliver(Recognition):
    """The site's own copy. Large models come a cluster at a time, and the results come last."""

    card: Card
    results: str | None


Body = TypeVar("Body", bound=Value, covariant=True)


@dataclass(frozen=True)
class Envelope(Generic[Body]):
    body: Body
    models: dict[int, Weights] = field(default_factory=dict)


def _kinds(*roots: type[Value]) -> Iterator[type[Value]]:
    for root in roots:
        yield root
        yield from _kinds(*root.__subclasses__())


def pack(envelope: Envelope[Value]) -> RecordDict:
    header = {"kind": type(envelope.body).__name__, "json": envelope.body.model_dump_json()}
    content = RecordDict({"body": ConfigRecord(dict(header))})
    # As one array, since Flower makes two requests for each.
    if arrays := {
        f"{slot}/{name}": np.ascontiguousarray(array)
        for slot, weights in envelope.models.items()
        for name, array in weights.items()
    }:
        content["models"] = ArrayRecord({"all": Array(np.frombuffer(save(arrays), np.uint8))})
    return content


def unpack(content: RecordDict) -> Envelope[Value]:
    header = content.config_records["body"]
    kinds = {kind.__name__: kind for kind in _kinds(Hello, Presence, Failure, Task, Reply)}
    body = kinds[str(header["kind"])].model_validate_json(str(header["json"]))
    models: dict[int, Weights] = {}
    if record := content.array_records.get("models"):
        for key, array in sorted(load(record["all"].numpy().tobytes()).items()):
            slot, name = key.split("/", 1)
            models.setdefault(int(slot), {})[name] = array
    return Envelope(body, dict(sorted(models.items())))


def opened(reply: Message) -> Envelope[Value] | None:
    """None for a reply that is Flower's report of an error, or is not one of these values."""
    try:
        return None if reply.has_error() else unpack(reply.content)
    except (KeyError, ValueError, TypeError, SafetensorError):
        return None


def size(content: RecordDict) -> int:
    return sum(record.count_bytes() for record in content.values())
