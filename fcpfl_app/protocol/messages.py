"""What every message has in common. Recognition and screening each add their own kinds.

A message is one of these values as JSON, with arrays by part. A field that is not declared cannot
be sent. A kind's `wire_name` is written into hospitals' audit logs, so it never changes.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, ClassVar, Generic, Literal, TypeVar

from pydantic import Field

from fcpfl_app.base.files import file_name
from fcpfl_app.base.parts import Part
from fcpfl_app.base.values import Natural, Text, Value, Weights
from fcpfl_app.corpus.manifest import TaskName
from fcpfl_app.corpus.summary import Amount
from fcpfl_app.corpus.usable import Reason
from fcpfl_app.privacy.fixed_point import MOST_SITES
from fcpfl_app.privacy.noise import Noise
from fcpfl_app.privacy.release import WEIGHT
from fcpfl_app.privacy.terms import TOTALS, Term
from fcpfl_app.protocol.shapes import Shapes, exact

VERSION = 9  # raise it when a message changes. The release without the number spoke version 1.
POOLED = ""  # in place of a site's name: all simulated sites' rows together
Split = Literal["train", "dev", "test"]
ResultsText = Annotated[str, Field(max_length=100_000_000)]
SumName = Annotated[str, Field(max_length=39, pattern=r"^[0-9a-f]{32}-[0-9]{1,6}$")]
Parts = dict[Part, Weights]
FailureCode = Literal[
    "input",
    "policy",
    "limit",
    "withdrawal",
    "masking",
    "budget",
    "backbone",
    "extra",
    "diverged",
    "memory",
    "capacity",
    "disk",
    "parts",
    "protocol",
    "internal",
]


class Body(Value):
    wire_name: ClassVar[str]


class Reply(Body):
    discloses: ClassVar[str]  # in words for a data-protection officer

    site: Text


class GreetingReply(Reply):
    """A real node names its site. A simulated one gives its place among the nodes."""

    wire_name = "Presence"
    discloses = (
        "The site's name, whether its node runs only the code that it installed, its public key, "
        "the keys that it has pinned, and what its policy requires and shares"
    )

    partition: Natural | None = None
    partitions: Natural | None = None
    installed: bool = False
    key: str = ""  # empty unless it has pinned others
    pinned: dict[str, str] = {}  # their fingerprints
    min_cohort: Annotated[int, Field(ge=2)] = 2
    requires_masks: bool = False
    requires_noise: bool = False
    shares_scores: bool | None = None


class GreetingRequest(Body):
    """Asks a node which site it is."""

    wire_name = "Hello"
    reply: ClassVar[type[Reply]] = GreetingReply


class ProgressReply(Reply):
    wire_name = "Pong"
    discloses = "Whether the site is still working on a request"

    working: bool


class ProgressRequest(Body):
    """Asks whether a request has arrived, so that one that was lost can be sent again."""

    wire_name = "Ping"
    reply: ClassVar[type[Reply]] = ProgressReply

    ticket: Annotated[str, Field(max_length=64)]  # the request's group id in Flower


class Acknowledgement(Reply):
    wire_name = "Done"
    discloses = "An acknowledgement"


class Failure(Reply):
    """A code in place of the error's text, which could name a file or a patient."""

    wire_name = "Failure"
    discloses = "An error code, without the error's text"

    code: FailureCode


class Masking(Value):
    sum: SumName  # a batch of sums, and this one's number in it
    roster: Annotated[dict[Text, Text], Field(max_length=MOST_SITES)]  # each site's public key


class Request(Body):
    task: ClassVar[TaskName | None]  # None if it serves both
    reply: ClassVar[type[Reply]] = Acknowledgement
    coarse: ClassVar[bool] = False  # whether its arrays are large and near 1, as updates are

    site: Text
    run: Text = ""  # names the folder for the site's own copy
    fingerprint: Text = ""  # of the data that the site enrolled with
    masking: Masking | None = None  # if the reply is to be a term of a masked sum
    noise: Noise | None = None  # if it is to train under differential privacy

    @property
    def epochs(self) -> int:
        """The most passes over the training rows that it asks for, for any one model."""
        return 0

    def returns(self, sent: Mapping[Part, Weights]) -> dict[Part, Shapes]:
        """The arrays that may go back with the reply."""
        return {}

    @property
    def totals(self) -> Shapes:
        """The fields of the reply that are summed too, under masks."""
        return {}

    def terms(self, sent: Mapping[Part, Weights]) -> list[Term]:
        """The layout of the masked sum, which the coordinator and each site work out alike."""
        every = self.returns(sent) | ({TOTALS: self.totals} if self.totals else {})
        return [
            Term(
                part=part,
                name=name,
                shape=exact(shapes[name]),
                fine=not (self.coarse or WEIGHT in shapes),
            )
            for part, shapes in sorted(every.items())
            for name in sorted(shapes)
        ]


class DataReply(Reply):
    """What a site says of its data when it enrols, for either task."""

    splits: dict[Split, Amount]
    left_out: dict[Reason, Natural]
    withheld: list[Split]
    synthetic: bool
    fingerprint: Text


B = TypeVar("B", bound=Body, covariant=True)


@dataclass(frozen=True)
class Envelope(Generic[B]):
    body: B
    parts: Parts = field(default_factory=dict)


def simulated_folder(run: Path, site: str) -> Path:
    """Where a simulated site keeps what a hospital would keep to itself."""
    return run / "sites" / file_name(site)
