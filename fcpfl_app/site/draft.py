"""A handler's answer, before the gate has released its arrays."""

from dataclasses import dataclass, field

from fcpfl_app.base.parts import Part
from fcpfl_app.privacy.release import Contribution
from fcpfl_app.protocol.messages import Reply


@dataclass(frozen=True)
class Draft:
    body: Reply
    contributions: dict[Part, Contribution] = field(default_factory=dict)
