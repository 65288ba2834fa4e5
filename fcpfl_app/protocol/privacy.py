"""The messages of secure aggregation and differential privacy, which serve both tasks."""

from collections.abc import Mapping
from typing import Annotated, ClassVar

from pydantic import Field

from fcpfl_app.base.parts import SHARED, Part
from fcpfl_app.base.values import NonNegative, Text, Weights
from fcpfl_app.privacy.fixed_point import MOST_SITES
from fcpfl_app.protocol.messages import Reply, Request, SumName
from fcpfl_app.protocol.shapes import Shapes

BySite = Annotated[dict[Text, Text], Field(max_length=MOST_SITES)]


class OfferReply(Reply):
    """In place of a request's own reply, if that request has `masking`."""

    wire_name = "Offer"
    discloses = (
        "With secure aggregation, in place of an update or sums: a sealed note for each other "
        "hospital, which holds a new key and says which parts of the model it trained"
    )

    notes: BySite


class SumRequest(Request):
    task = None

    sum: SumName


class OfferAgainRequest(SumRequest):
    """Asks for new keys for a masked sum, after a site has dropped out of it."""

    wire_name = "OfferAgain"
    reply = OfferReply


class MaskReply(Reply):
    wire_name = "Masked"
    discloses = (
        "An update or sums under masks, which the coordinator can read only when added to the "
        "other hospitals', and for each of those a sealed share of this hospital's private mask"
    )

    shares: BySite


class MaskRequest(SumRequest):
    """Passes on the other sites' notes, and asks for this site's masked term of the sum."""

    wire_name = "Mask"
    reply = MaskReply
    array: ClassVar[str] = "masked"

    notes: BySite  # by sender. The senders and this site are the cohort.
    length: Annotated[int, Field(ge=1, le=10**10)]

    def returns(self, sent: Mapping[Part, Weights]) -> dict[Part, Shapes]:
        return {SHARED: {self.array: (self.length,)}}


class UnmaskReply(Reply):
    wire_name = "Unmasked"
    discloses = "This hospital's share of each hospital's private mask, for one sum"

    shares: dict[str, Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]]


class UnmaskRequest(SumRequest):
    """Passes on the sealed shares, and asks the site to open them so that the sum can be read."""

    wire_name = "Unmask"
    reply = UnmaskReply

    shares: BySite


class SpentReply(Reply):
    wire_name = "Spent"
    discloses = "The epsilon that this run has spent at the hospital"

    epsilon: NonNegative


class SpentRequest(Request):
    """Asks what a run with differential privacy has spent."""

    wire_name = "Account"
    task = None
    reply = SpentReply

    delta: Annotated[float, Field(gt=0, lt=1)]
