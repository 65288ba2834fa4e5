"""The one way out of a site.

A reply leaves only as the kind that its request declares, with only the arrays that the release
step lets out, and only once the audit log has it. An error leaves as a code, and its text stays in
the site's log.
"""

import logging
import time
from collections.abc import Container
from contextlib import suppress

import numpy as np
from flwr.app import Context, RecordDict

from fcpfl_app.base.errors import InputError, RunError, is_out_of_memory
from fcpfl_app.privacy.release import as_terms, release
from fcpfl_app.privacy.terms import TOTALS, length
from fcpfl_app.protocol import shapes, wire
from fcpfl_app.protocol.backbones import ListBackbonesRequest
from fcpfl_app.protocol.messages import (
    Body,
    Envelope,
    Failure,
    FailureCode,
    GreetingRequest,
    Parts,
    ProgressReply,
    ProgressRequest,
    Reply,
    Request,
)
from fcpfl_app.protocol.privacy import SpentReply, SpentRequest, SumRequest
from fcpfl_app.protocol.recognition import (
    ClusterSumsRequest,
    DeliverLanguageModelRequest,
    RecognitionRequest,
)
from fcpfl_app.protocol.screening import ScreeningRequest
from fcpfl_app.recognition.own_parts import OwnPartsError
from fcpfl_app.screening.extraction import MissingExtraError
from fcpfl_app.site import audit, backbones, consent, masking
from fcpfl_app.site.budget import BudgetError
from fcpfl_app.site.draft import Draft
from fcpfl_app.site.node import BackboneError, Hospital, Node, read_node
from fcpfl_app.site.policy import LimitError, PolicyError
from fcpfl_app.speech.memory import TooLittleMemory

log = logging.getLogger("flwr")
_CODES: dict[type[Exception], FailureCode] = {
    wire.ProtocolError: "protocol",
    LimitError: "limit",
    BudgetError: "budget",
    masking.MaskingError: "masking",
    PolicyError: "policy",
    consent.WithdrawalError: "withdrawal",
    BackboneError: "backbone",
    MissingExtraError: "extra",
    OwnPartsError: "parts",
    TooLittleMemory: "capacity",
    InputError: "input",
    RunError: "diverged",
    OSError: "disk",
}
_EXPLAINED = InputError, wire.ProtocolError  # their text says all that a traceback would
_LONGEST_NAME = 1000  # of a site, in a request that may be wrong in any way


def answer(
    content: RecordDict,
    context: Context,
    *,
    installed: bool = False,
    working_on: Container[str] = (),
    refusal: Exception | None = None,
) -> RecordDict:
    """The reply to one message, which is a failure if anything goes wrong.

    Args:
        content: The message, in which nothing is trusted.
        context: The node's config, and the run's.
        installed: Whether the caller is the node that runs only installed code.
        working_on: The tickets of the requests that this node has and has not yet answered.
        refusal: Why the node did not carry the request out, if it did not.
    """
    node: Node | None = None
    asked: Body | None = None
    site = wire.header(content, "site")[:_LONGEST_NAME]
    try:
        node = read_node(context.node_config, context.run_config, context.run_id)
        name = node.policy.site if isinstance(node, Hospital) else ""
        site = site or name
        if refusal:
            with suppress(wire.ProtocolError):  # it is logged as unreadable
                asked = wire.body_of(content)
            raise refusal
        reply: Envelope[Reply]
        match asked := wire.body_of(content):  # only a request's arrays are ever unpacked
            case GreetingRequest():
                reply = Envelope(node.greeting.model_copy(update={"installed": installed}))
            case ProgressRequest(ticket=ticket):
                reply = Envelope(ProgressReply(site=name, working=ticket in working_on))
            case Request() if isinstance(node, Hospital):
                reply = _within_limits(node, asked, wire.parts_of(content), wire.size(content))
            case Request():
                reply = _reply(node, asked, wire.parts_of(content))
            case _:
                raise wire.ProtocolError(f"{asked.wire_name} is not a request.")
        outgoing = wire.pack(reply)
    except Exception as error:
        reply = _failure(site, error)
        outgoing = wire.pack(reply)
    if isinstance(node, Hospital):
        try:
            size = wire.size(outgoing)
            audit.record(node.policy, context.run_id, asked, reply, size, installed=installed)
        except Exception as error:  # what cannot be recorded does not leave
            return wire.pack(_failure(site, error))
    return outgoing


def _within_limits(node: Hospital, request: Request, parts: Parts, size: int) -> Envelope[Reply]:
    policy, ledger = node.policy, node.ledger(request)
    if size > policy.max_message_mb * 1e6:
        raise LimitError("max-message-mb")
    ledger.charge(questions=1, size=size)
    with consent.speech_in_use(policy.records):
        began, node.withdrawn = time.monotonic(), consent.read_withdrawn(policy.records)
        try:
            reply = _reply(node, request, parts)
            if reply.parts:
                ledger.note(sent={reply.body.wire_name})
        finally:
            ledger.charge(seconds=time.monotonic() - began)
    if consent.read_withdrawn(policy.records) != node.withdrawn:  # someone withdrew meanwhile
        return _within_limits(node, request, parts, size)
    arrays = sum(array.nbytes for part in reply.parts.values() for array in part.values())
    if (leaving := arrays + len(reply.body.model_dump_json())) > policy.max_message_mb * 1e6:
        raise LimitError("max-message-mb")
    ledger.charge(size=leaving)
    return reply


def _reply(node: Node, request: Request, parts: Parts) -> Envelope[Reply]:
    request = node.admit(request)
    node = node.asked(request)
    if isinstance(request, SumRequest):  # its term passed the gate when it was offered
        return _declared(request, parts, masking.step(node, request))
    if not request.masking:
        return _released(node, request, parts)
    masking.check_roster(node, request.site, request.masking)
    if not (layout := request.terms(parts)):
        raise wire.ProtocolError(f"{request.wire_name} has nothing to sum.")
    if isinstance(node, Hospital) and 8 * length(layout) > node.policy.max_message_mb * 1e6:
        raise LimitError("max-message-mb")
    reply = _released(node, request, parts)
    own = {part: as_terms(arrays, parts.get(part, {})) for part, arrays in reply.parts.items()}
    own[TOTALS] = {name: np.array(getattr(reply.body, name), float) for name in request.totals}
    return masking.offer(node, request, layout, own)


def _released(node: Node, request: Request, parts: Parts) -> Envelope[Reply]:
    draft = _handle(node, request, parts)
    released = release(draft.contributions, node.minimum)
    return _declared(request, parts, Envelope(draft.body, released))


def _declared(request: Request, sent: Parts, reply: Envelope[Reply]) -> Envelope[Reply]:
    allowed = request.returns(sent)
    fits = all(p in allowed and shapes.fit(own, allowed[p]) for p, own in reply.parts.items())
    if type(reply.body) is not request.reply or not fits:
        raise TypeError(f"The reply to {request.wire_name} holds more than it declares.")
    # Through validation again, since a copy of a value can be given any content.
    return Envelope(request.reply.model_validate_json(reply.body.model_dump_json()), reply.parts)


def _handle(node: Node, request: Request, parts: Parts) -> Draft:
    """Imports wait until here: torch is slow to load, and many requests do without it."""
    if isinstance(request, ListBackbonesRequest):
        return backbones.handle(node, request)
    if isinstance(request, SpentRequest):
        spent = node.budget(request).spent(request.delta)
        return Draft(SpentReply(site=request.site, epsilon=spent))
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
    log.error("Site %r failed: %s", site, error, exc_info=not isinstance(error, _EXPLAINED))
    codes = (code for kind, code in _CODES.items() if isinstance(error, kind))
    code: FailureCode = next(codes, "internal")
    return Envelope(Failure(site=site, code="memory" if is_out_of_memory(error) else code))
