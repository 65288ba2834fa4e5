"""A Grid that waits for a hospital to come back, and sends again what was lost.

Flower hands a message over once, and never learns whether it arrived. So each request has a ticket,
and a node that is slow to answer is asked whether it has that ticket.
"""

import math
import time
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from flwr.app import Message, MessageType
from flwr.common.constant import ErrorCode
from flwr.serverapp import Grid

from fcpfl_app.coordinator.forwarding_grid import ForwardingGrid
from fcpfl_app.coordinator.register import registered_names
from fcpfl_app.protocol import wire
from fcpfl_app.protocol.messages import Envelope, GreetingReply, ProgressReply, ProgressRequest

_FIRST_PING, _LATER_PINGS = 20, 120  # seconds. Each ping is a line in the hospital's audit log.
_MOST_SENDINGS = 10
_LOST = (
    ErrorCode.MESSAGE_UNAVAILABLE,
    ErrorCode.REPLY_MESSAGE_UNAVAILABLE,
    ErrorCode.NODE_UNAVAILABLE,
)


@dataclass
class _Letter:
    message: Message
    ticket: str = field(default_factory=lambda: uuid.uuid4().hex)
    sent_as: str | None = None  # Flower's id of the latest sending. None if it must be sent.
    sendings: int = 0
    pings: set[str] = field(default_factory=set)
    ping_at: float = math.inf

    @property
    def node(self) -> int:
        return self.message.metadata.dst_node_id


class Courier(ForwardingGrid):
    def __init__(self, grid: Grid, patience: float, say: Callable[[str], None]) -> None:
        """`patience` is the seconds for which a node that has dropped out counts as present."""
        super().__init__(grid)
        self._patience, self._say = patience, say
        self._online: set[int] = set()
        self._away_since: dict[int, float] = {}
        self._unpingable: set[int] = set()  # Flower's own nodes, which do one thing at a time

    def get_node_ids(self) -> Iterable[int]:
        online, now = set(self._grid.get_node_ids()), time.monotonic()
        for node in self._online - online:
            self._away_since[node] = now
            self._say(
                f"{_name(node)} has lost its connection. The run waits up to "
                f"{self._patience:g} seconds for it."
            )
        for node in online & self._away_since.keys():
            del self._away_since[node]
            self._say(f"{_name(node)} is connected again.")
        self._online = online
        return online | {n for n, since in self._away_since.items() if now - since < self._patience}

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> Iterable[Message]:
        letters, replies = [_Letter(message) for message in messages], list[Message]()
        began = time.monotonic()
        while letters and (waited := time.monotonic() - began) < (timeout or math.inf):
            present = set(self.get_node_ids())
            letters = [letter for letter in letters if letter.node in present]
            self._send([letter for letter in letters if letter.node in self._online])
            ids = [name for x in letters for name in (x.sent_as, *x.pings) if name]
            came = self._grid.pull_messages(ids) if ids else []
            by_request = {reply.metadata.reply_to_message_id: reply for reply in came}
            for letter in [*letters]:
                if reply := self._read(letter, by_request):
                    replies.append(reply)
                if reply or (not letter.sent_as and letter.sendings >= _MOST_SENDINGS):
                    letters = [other for other in letters if other is not letter]
            if letters:
                time.sleep(min(2, 0.2 + waited / 20))
        return replies

    def _send(self, letters: list[_Letter]) -> None:
        for letter in letters:
            first, kind = letter.message.metadata, letter.message.metadata.message_type
            if not letter.sent_as:
                if letter.sendings:
                    self._say(f"A message to or from {_name(letter.node)} was lost. Asking again.")
                content = letter.message.content
                again = Message(content, letter.node, kind, ttl=first.ttl, group_id=letter.ticket)
                letter.sent_as = next(iter(self._grid.push_messages([again])), None)
                letter.sendings, letter.pings = letter.sendings + 1, set()
                letter.ping_at = time.monotonic() + _FIRST_PING
            elif time.monotonic() > letter.ping_at and letter.node not in self._unpingable:
                content = wire.pack(Envelope(ProgressRequest(ticket=letter.ticket)))
                ping = Message(content, letter.node, MessageType.QUERY, ttl=first.ttl)
                letter.pings.update(filter(None, self._grid.push_messages([ping])))
                letter.ping_at = time.monotonic() + _LATER_PINGS

    def _read(self, letter: _Letter, by_request: dict[str, Message]) -> Message | None:
        """The letter's reply. If that turns out to be lost, the letter is marked for sending."""
        if reply := by_request.get(letter.sent_as or ""):
            if not (reply.has_error() and reply.error.code in _LOST):
                self._note_kind_of_node(letter.node, reply)
                return reply
            letter.sent_as = None
        for ping in letter.pings & by_request.keys():
            letter.pings.remove(ping)
            pong = wire.opened(by_request[ping])
            if pong and isinstance(pong.body, ProgressReply) and not pong.body.working:
                letter.sent_as = None
        return None

    def _note_kind_of_node(self, node: int, reply: Message) -> None:
        if reply.has_error() or wire.header(reply.content, "kind") != GreetingReply.wire_name:
            return
        if (said := wire.opened(reply)) and isinstance(said.body, GreetingReply):
            self._unpingable.discard(node)
            if not said.body.installed:
                self._unpingable.add(node)
                self._say(
                    f"Warning: {_name(node)} runs the code that this run sends it. It should "
                    "upgrade fcpfl, and start its node with fcpfl deploy node."
                )


def _name(node: int) -> str:
    return registered_names().get(node, f"Node {node}")
