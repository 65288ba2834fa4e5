"""The one way out of a site.

A reply leaves only as the kind that its request declares, with only the arrays that the release
step lets out, and only once the audit log has it. An error leaves as a code, and its text stays in
the site's log.
"""

import logging

from flwr.app import Context, RecordDict

from fcpfl_app.base.errors import InputError, RunError, is_out_of_memory
from fcpfl_app.privacy.release import release
from fcpfl_app.protocol import wire
from fcpfl_app.protocol.backbones import ListBackbonesRequest
from fcpfl_app.protocol.messages import (
    Body,
    Envelope,
    Failure,
    FailureCode,
    GreetingRequest,
    Parts,
    Reply,
    Request,
)
from fcpfl_app.protocol.recognition import (
    ClusterSumsRequest,
    DeliverLanguageModelRequest,
    RecognitionRequest,
)
from fcpfl_app.protocol.screening import ScreeningRequest
from fcpfl_app.recognition.own_parts import OwnPartsError
from fcpfl_app.screening.extraction import MissingExtraError
from fcpfl_app.site import audit, backbones
from fcpfl_app.site.draft import Draft
from fcpfl_app.site.node import BackboneError, Hospital, Node, read_node
from fcpfl_app.site.policy import PolicyError
from fcpfl_app.speech.memory import TooLittleMemory

log = logging.getLogger("flwr")
_CODES: dict[type[Exception], FailureCode] = {
    wire.ProtocolError: "protocol",
    PolicyError: "policy",
    BackboneError: "backbone",
    MissingExtraError: "extra",
    OwnPartsError: "parts",
    TooLittleMemory: "capacity",
    InputError: "input",
    RunError: "diverged",
    OSError: "disk",
}
_LONGEST_NAME = 1000  # of a site, in a request that may be wrong in any way


def answer(content: RecordDict, context: Context) -> RecordDict:
    node: Node | None = None
    asked: Body | None = None
    site = wire.header(content, "site")[:_LONGEST_NAME]
    try:
        node = read_node(context.node_config, context.run_config)
        envelope = wire.unpack(content)
        asked = envelope.body
        reply = _reply(node, asked, envelope.parts)
        outgoing = wire.pack(reply)
    except Exception as error:
        reply = _failure(site, error)
        outgoing = wire.pack(reply)
    if isinstance(node, Hospital):
        try:
            audit.record(node.policy, context.run_id, asked, reply, wire.size(outgoing))
        except Exception as error:  # what cannot be recorded does not leave
            return wire.pack(_failure(site, error))
    return outgoing


def _reply(node: Node, request: Body, parts: Parts) -> Envelope[Reply]:
    if isinstance(request, GreetingRequest):
        return Envelope(node.greeting)
    if not isinstance(request, Request):
        raise wire.ProtocolError(f"{request.wire_name} is not a request.")
    node.admit(request)
    node = node.asked(request)
    allowed = request.returns(parts)
    draft = _handle(node, request, parts)
    released = release(draft.contributions, node.minimum)
    declared = all(set(arrays) == allowed.get(part) for part, arrays in released.items())
    if type(draft.body) is not request.reply or not declared:
        raise TypeError(f"The reply to {request.wire_name} holds more than it declares.")
    # Through validation again, since a copy of a value can be given any content.
    return Envelope(request.reply.model_validate_json(draft.body.model_dump_json()), released)


def _handle(node: Node, request: Request, parts: Parts) -> Draft:
    """Imports wait until here: each message gets a new process, and torch is slow to load."""
    if isinstance(request, ListBackbonesRequest):
        return backbones.handle(node, request)
    if isinstance(request, ScreeningRequest):
        from fcpfl_app.site.screening import handlers as screening

        return screening.handle(node, request, parts)
    if isinstance(request, ClusterSumsRequest):
        from fcpfl_app.site.recognition import cluster_sums

        return cluster_sums.handle(node, request, parts)
    if isinstance(request, DeliverLanguageModelRequest):
        from fcpfl_app.site.recognition import language_model

        return language_model.receive(request, parts)
    if isinstance(request, RecognitionRequest):
        from fcpfl_app.site.recognition import handlers

        return handlers.handle(node, request, parts)
    raise TypeError(f"No handler for {request.wire_name}")


def _failure(site: str, error: Exception) -> Envelope[Reply]:
    log.error("Site %r failed: %s", site, error, exc_info=not isinstance(error, InputError))
    codes = (code for kind, code in _CODES.items() if isinstance(error, kind))
    code: FailureCode = next(codes, "internal")
    return Envelope(Failure(site=site, code="memory" if is_out_of_memory(error) else code))
