"""The sites as the coordinator sees them: known by name, whatever their node ids."""

import logging
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from flwr.app import Message, MessageType
from flwr.serverapp import Grid

from fcpfl_app.corpus.manifest import SERVER
from fcpfl_app.errors import RunError
from fcpfl_app.federation import messages
from fcpfl_app.federation.messages import (
    Failure,
    Hello,
    Parcel,
    Presence,
    Reply,
    Score,
    Task,
    Train,
)

_PATIENCE_SECONDS = 600
_LIFETIME_SECONDS = 14 * 24 * 3600  # Flower's 12 hours are less than a long round on a CPU
_TYPES: dict[type, str] = {Train: MessageType.TRAIN, Score: MessageType.EVALUATE}
_FAILURES = {
    "input": "its manifest, audio or node config cannot be used",
    "backbone": "it does not have the coordinator's backbone",
    "diverged": "training diverged, so lower learning-rate",
    "memory": "it ran out of memory, so lower batch-seconds",
    "disk": "it could not read or write its disk",
    "internal": "an unexpected error occurred",
}
R = TypeVar("R", bound=Reply)


@dataclass(frozen=True)
class Roll:
    """The nodes that answered."""

    real: dict[str, int]
    simulated: list[int]  # by partition


def call_roll(grid: Grid, min_sites: int) -> Roll:
    """Wait for all simulated nodes, or for `min_sites` real ones."""
    present: dict[int, Presence] = {}
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        new = sorted(set(grid.get_node_ids()) - set(present))
        hellos = [Message(messages.pack(Parcel(Hello())), node, MessageType.QUERY) for node in new]
        for reply in grid.send_and_receive(hellos, timeout=_PATIENCE_SECONDS) if new else []:
            body = None if reply.has_error() else messages.unpack(reply.content).body
            if not isinstance(body, Presence):
                raise RunError(
                    "A node could not start the app, or its node config lacks a site name and a "
                    "manifest. Its own log has the reason."
                )
            present[reply.metadata.src_node_id] = body
        wanted = max((p.partitions or min_sites for p in present.values()), default=min_sites)
        if len(present) >= wanted:
            return _roll(present)
        if time.monotonic() > deadline:
            raise RunError(
                f"Only {len(present)} of {wanted} sites connected in {_PATIENCE_SECONDS} s. "
                "Start the others, or lower min-sites."
            )
        time.sleep(0.5)


def _roll(present: Mapping[int, Presence]) -> Roll:
    real: dict[str, int] = {}
    for node, presence in present.items():
        if presence.site is not None:
            if presence.site in real or presence.site.lower() == SERVER:
                raise RunError(f"The site name {presence.site!r} is taken. Give each node its own.")
            real[presence.site] = node
    if real and len(real) < len(present):
        raise RunError("Some nodes are real sites and some are simulated. Use one kind.")
    return Roll(real, [] if real else sorted(present, key=lambda n: present[n].partition or 0))


class Sites:
    def __init__(self, grid: Grid, roll: Roll, simulated_names: Sequence[str]) -> None:
        self.grid = grid
        self.simulated = not roll.real
        self.names = sorted(roll.real or simulated_names)
        self.bytes_up = self.bytes_down = 0
        # Simulated sites share the nodes that there are, so any federation size gives one result.
        self._nodes = roll.real or {
            name: roll.simulated[index % len(roll.simulated)]
            for index, name in [*enumerate(self.names), (0, messages.POOLED)]
        }

    def address(self, parcel: Parcel[Task]) -> Message:
        content = messages.pack(parcel)
        self.bytes_down += messages.size(content)
        kind = _TYPES.get(type(parcel.body), MessageType.QUERY)
        return Message(content, self._nodes[parcel.body.site], kind, ttl=_LIFETIME_SECONDS)

    def collect(
        self, replies: Iterable[Message], asked: Iterable[str], kind: type[R]
    ) -> dict[str, Parcel[R]]:
        """One reply from each site asked, sorted by name so that arrival order changes nothing."""
        answers = {}
        for reply in replies:
            if reply.has_error():  # Flower's own report of a dead node: named below, by absence
                logging.getLogger("flwr").error("A node failed with code %d", reply.error.code)
                continue
            self.bytes_up += messages.size(reply.content)
            parcel = messages.unpack(reply.content)
            body = parcel.body
            if isinstance(body, Failure):
                raise RunError(
                    f"Site {body.site!r} failed: {_FAILURES[body.code]}. "
                    "The details are in the site's own log."
                )
            if isinstance(body, kind) and self._nodes.get(body.site) == reply.metadata.src_node_id:
                answers[body.site] = Parcel(body, parcel.models)
        names = sorted(asked)
        if silent := [name for name in names if name not in answers]:
            raise RunError(
                f"No answer came from {', '.join(map(repr, silent))}: the node stopped, lost its "
                "connection or ran out of memory. Resume the run when it is back."
            )
        return {name: answers[name] for name in names}

    def ask(self, tasks: Sequence[Task], kind: type[R]) -> dict[str, R]:
        replies = self.grid.send_and_receive([self.address(Parcel(task)) for task in tasks])
        parcels = self.collect(replies, [task.site for task in tasks], kind)
        return {name: parcel.body for name, parcel in parcels.items()}
