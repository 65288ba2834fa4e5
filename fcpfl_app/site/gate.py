"""The one way out of a site.

A reply leaves only as the kind that its task declares, and only once the audit log has it. An
error leaves as a code; its text stays in the site's log.
"""

import logging

from flwr.app import Context, RecordDict

from fcpfl_app.base.errors import InputError, RunError, is_out_of_memory
from fcpfl_app.base.values import Value, Weights
from fcpfl_app.protocol import messages
from fcpfl_app.protocol.messages import Add, Envelope, Failure, Hello, Recognition, Reply, Task
from fcpfl_app.protocol.screening import Screening
from fcpfl_app.screening.extraction import MissingExtraError
from fcpfl_app.site import audit
from fcpfl_app.site.node import BackboneError, Hospital, Node, read_node
from fcpfl_app.site.policy import PolicyError

log = logging.getLogger("flwr")
_CODES = {
    PolicyError: "policy",
    BackboneError: "backbone",
    MissingExtraError: "extra",
    InputError: "input",
    RunError: "diverged",
    OSError: "disk",
}


def answer(content: RecordDict, context: Context) -> RecordDict:
    node: Node | None = None
    asked: Value = Hello()
    try:
        try:
            node = read_node(context.node_config, context.run_config)
        finally:  # so that a broken policy is still answered in the site's name
            envelope = messages.unpack(content)
            asked = envelope.body
        reply = _reply(node, asked, envelope.models)
        outgoing = messages.pack(reply)
    except Exception as error:
        reply = _failure(asked, error)
        outgoing = messages.pack(reply)
    if isinstance(node, Hospital):
        try:
            audit.record(node.policy, context.run_id, asked, reply, messages.size(outgoing))
        except Exception as error:  # what cannot be recorded does not leave
            return messages.pack(_failure(asked, error))
    return outgoing


def _reply(node: Node, task: Value, models: dict[int, Weights]) -> Envelope[Value]:
    if not isinstance(task, Task):
        return Envelope(node.presence)
    node.admit(task)
    allowed = task.returns(models)
    reply = _handle(node, task, models)
    declared = all(set(arrays) == allowed.get(slot) for slot, arrays in reply.models.items())
    if type(reply.body) is not task.reply or not declared:
        raise TypeError(f"The reply to {type(task).__name__} holds more than it declares.")
    # Through validation again, since a copy of a value can be given any content.
    return Envelope(task.reply.model_validate_json(reply.body.model_dump_json()), reply.models)


def _handle(node: Node, task: Task, models: dict[int, Weights]) -> Envelope[Reply]:
    """Imports wait until here: each message gets a new process, and torch is slow to load."""
    if isinstance(task, Screening):
        from fcpfl_app.site.screening import handlers as screening

        return screening.handle(node, task, models)
    if isinstance(task, Add):
        from fcpfl_app.site.recognition import cluster_sums

        return cluster_sums.handle(node, task, models)
    if isinstance(task, Recognition):
        from fcpfl_app.site.recognition import handlers

        return handlers.handle(node, task, models)
    raise TypeError(f"No handler for {type(task).__name__}")


def _failure(asked: Value, error: Exception) -> Envelope[Value]:
    site = asked.site if isinstance(asked, Task) else ""
    log.error("Site %r failed: %s", site, error, exc_info=not isinstance(error, InputError))
    code = next((code for kind, code in _CODES.items() if isinstance(error, kind)), "internal")
    if is_out_of_memory(error):
        code = "memory"
    return Envelope(Failure.model_validate({"site": site, "code": code}))
