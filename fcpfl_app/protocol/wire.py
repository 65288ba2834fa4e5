"""Envelopes as the content of Flower's messages."""

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, RecordDict
from safetensors import SafetensorError
from safetensors.numpy import load, save

from fcpfl_app.base.parts import Part
from fcpfl_app.protocol.catalogue import KINDS
from fcpfl_app.protocol.messages import VERSION, Body, Envelope, Parts


class ProtocolError(Exception):
    """A message is of another version or an unknown kind, or has a field outside its bounds."""


def pack(envelope: Envelope[Body]) -> RecordDict:
    body = envelope.body
    fields = ConfigRecord(
        {"version": VERSION, "kind": body.wire_name, "json": body.model_dump_json()}
    )
    if site := getattr(body, "site", ""):  # Flower cannot count the bytes of an empty text
        fields["site"] = site
    content = RecordDict({"body": fields})
    # As one array, since Flower makes two requests for each.
    if arrays := {
        f"{part}/{name}": np.ascontiguousarray(array)
        for part, weights in envelope.parts.items()
        for name, array in weights.items()
    }:
        content["parts"] = ArrayRecord({"all": Array(np.frombuffer(save(arrays), np.uint8))})
    return content


def header(content: RecordDict, key: str) -> str:
    """The `site` or `kind` that a message claims, without unpacking it. Empty if it has none."""
    return str(content.config_records.get("body", ConfigRecord()).get(key, ""))


def who_must_upgrade(content: RecordDict, sender: str, reader: str) -> str | None:
    """None if the sender of `content` speaks this version of the protocol."""
    if (version := header(content, "version")[:9] or "1") == str(VERSION):
        return None
    if not (version.isascii() and version.isdigit()):
        return f"{sender} speaks no known version of fcpfl's protocol"
    return (
        f"{sender} speaks version {version} of fcpfl's protocol and {reader} speaks version "
        f"{VERSION}, so {sender if int(version) < VERSION else reader} must upgrade fcpfl"
    )


def body_of(content: RecordDict) -> Body:
    if mismatch := who_must_upgrade(content, "the coordinator", "this hospital"):
        raise ProtocolError(f"The message cannot be read: {mismatch}.")
    try:
        return KINDS[header(content, "kind")].model_validate_json(header(content, "json"))
    except (KeyError, ValueError) as error:
        raise ProtocolError(f"The message is not valid ({error}).") from error


def parts_of(content: RecordDict) -> Parts:
    try:
        parts: Parts = {}
        if record := content.array_records.get("parts"):
            for key, array in sorted(load(record["all"].numpy().tobytes()).items()):
                part, name = key.split("/", 1)
                parts.setdefault(Part.parse(part), {})[name] = array
    except (KeyError, ValueError, TypeError, SafetensorError) as error:
        raise ProtocolError(f"The message is not valid ({error}).") from error
    return dict(sorted(parts.items()))


def unpack(content: RecordDict) -> Envelope[Body]:
    return Envelope(body_of(content), parts_of(content))


def opened(reply: Message) -> Envelope[Body] | None:
    """None for a reply that is Flower's report of an error, or is not a valid message."""
    try:
        return None if reply.has_error() else unpack(reply.content)
    except ProtocolError:
        return None


def flatten(content: RecordDict) -> tuple[dict[str, str], bytes]:
    """All of a message that `unpack` reads, as text and bytes, to pass between processes."""
    fields = {key: header(content, key) for key in ("version", "kind", "json", "site")}
    record = content.array_records.get("parts")
    arrays = record["all"].data if record and "all" in record else b""
    return {key: text for key, text in fields.items() if text}, arrays


def restore(fields: dict[str, str], arrays: bytes) -> RecordDict:
    content = RecordDict({"body": ConfigRecord(dict(fields))})
    if arrays:
        content["parts"] = ArrayRecord(
            {"all": Array("uint8", (len(arrays),), "numpy.ndarray", arrays)}
        )
    return content


def size(content: RecordDict) -> int:
    return sum(record.count_bytes() for record in content.values())
