"""Asking the sites which pre-trained models they could train, for `backbone = "auto"`."""

from typing import Literal

from fcpfl_app.base.values import Items, Text, Value
from fcpfl_app.protocol.messages import Reply, Request
from fcpfl_app.speech.spec import Device


class HeldBackbone(Value):
    """Its type and size let the coordinator tell what it may be before downloading anything."""

    digest: Text
    model_type: Text
    stored_bytes: int
    fits_memory: bool


class ListBackbonesReply(Reply):
    wire_name = "Backbones"
    discloses = (
        "The type, size and hash of each pre-trained model that the policy allows and the site "
        "holds, and whether there is enough memory to train it"
    )

    held: Items[HeldBackbone]


class ListBackbonesRequest(Request):
    """Asks which pre-trained models the site could train."""

    wire_name = "ListBackbones"
    task = "asr"
    reply = ListBackbonesReply

    tuning: Literal["lora", "full"]
    device: Device
