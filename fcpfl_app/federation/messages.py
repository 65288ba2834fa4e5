"""Everything that travels between the coordinator and a site.

A message is one of these values as JSON, plus model weights by cluster. A field that is not
declared here cannot be sent.
"""

from dataclasses import dataclass, field
from typing import Generic, Literal, TypeVar

from flwr.app import Array, ArrayRecord, ConfigRecord, RecordDict

from fcpfl_app.asr.spec import ModelSpec, Recipe
from fcpfl_app.clustering.router import Router
from fcpfl_app.corpus.groups import Grouping
from fcpfl_app.corpus.splits import Protocol
from fcpfl_app.corpus.summary import Amount
from fcpfl_app.corpus.usable import Reason
from fcpfl_app.evaluation.counts import Tally
from fcpfl_app.values import Value, Weights

POOLED = ""  # in place of a site's name: all simulated sites' rows together
Split = Literal["train", "dev", "test"]


class Setting(Value):
    protocol: Protocol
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


class Task(Value):
    site: str
    setting: Setting


class Reply(Value):
    site: str


class Survey(Task):
    groupings: list[Grouping]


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


class Prepare(Task):
    features: dict[Split, list[str]]  # what to cache for each split, beside its frozen states


class Done(Reply):
    pass


class Route(Task):
    router: Router


class Usage(Reply):
    """The site's training utterances under a router."""

    weights: list[float]  # Eq. 6's summed memberships
    members: list[int]
    stable: int
    boundary: int
    unused: int


class Train(Task):
    router: Router
    trains_on_all: bool
    recipe: Recipe
    seeds: dict[int, int]  # by cluster; the models come with the message


class Update(Reply):
    loss: float
    weight: float


class Score(Task):
    """Large models come a cluster at a time, under one `token`. The last message gets scores."""

    router: Router | None  # None scores the pre-trained model
    split: Split
    groupings: list[Grouping]
    token: str
    last: bool


class Scores(Reply):
    total: Tally | None = None
    groups: dict[str, dict[str, Tally]] = {}


class Failure(Value):
    """A code in place of the error's text, which could name a file or a patient."""

    site: str
    code: Literal["input", "backbone", "diverged", "memory", "disk", "internal"]


_TYPES: list[type[Value]] = [Hello, Presence, Failure]
_KINDS = {kind.__name__: kind for kind in _TYPES + Task.__subclasses__() + Reply.__subclasses__()}
Body = TypeVar("Body", bound=Value, covariant=True)


@dataclass(frozen=True)
class Parcel(Generic[Body]):
    body: Body
    models: dict[int, Weights] = field(default_factory=dict)


def pack(parcel: Parcel[Value]) -> RecordDict:
    header = {"kind": type(parcel.body).__name__, "json": parcel.body.model_dump_json()}
    content = RecordDict({"body": ConfigRecord(dict(header))})
    for cluster, weights in parcel.models.items():
        content[str(cluster)] = ArrayRecord({name: Array(v) for name, v in weights.items()})
    return content


def unpack(content: RecordDict) -> Parcel[Value]:
    header = content.config_records["body"]
    body = _KINDS[str(header["kind"])].model_validate_json(str(header["json"]))
    models = {
        int(cluster): {name: array.numpy() for name, array in record.items()}
        for cluster, record in content.array_records.items()
    }
    return Parcel(body, models)


def size(content: RecordDict) -> int:
    return sum(record.count_bytes() for record in content.values())
