"""Exchanges with the sites, by name. One that fails is left out while a quorum remains."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from contextlib import contextmanager
from typing import TypeVar

from flwr.app import Message, MessageType

from fcpfl_app.base.errors import RunError
from fcpfl_app.config.keys import Config
from fcpfl_app.coordinator import run_folder
from fcpfl_app.coordinator.nodes import NodeDirectory
from fcpfl_app.coordinator.recognition.checkpoints import Meter
from fcpfl_app.protocol import messages
from fcpfl_app.protocol.messages import POOLED, Envelope, Failure, Reply, Score, Task, Train

_LIFETIME_SECONDS = 14 * 24 * 3600  # Flower's 12 hours are less than a long round on a CPU
_TYPES: dict[type, str] = {Train: MessageType.TRAIN, Score: MessageType.EVALUATE}
_FAILURES = {
    "input": "its manifest, audio or node config cannot be used",
    "policy": "its policy does not allow this task or manifest",
    "backbone": "it does not have the coordinator's backbone, or does not allow it",
    "extra": "it lacks fcpfl's screening extra",
    "diverged": "training diverged, so lower learning-rate",
    "memory": "it ran out of memory, so shorten its longest utterances or raise frozen-layers",
    "disk": "it could not read or write its disk",
    "internal": "an unexpected error occurred",
}
R = TypeVar("R", bound=Reply)
Check = Callable[[Envelope[R]], str | None]  # what is wrong with a reply, if anything


class Cohort:
    def __init__(self, roll: NodeDirectory, config: Config, simulated_names: Sequence[str]) -> None:
        self.grid, self.simulated = roll.grid, bool(roll.simulated)
        self.names = sorted(simulated_names if self.simulated else roll.real)  # the members
        self.bytes_up = self.bytes_down = self.exchanges = 0
        self._roll, self._config = roll, config
        self._timeout = None if self.simulated else config.round_timeout
        folder = roll.progress.folder
        self._run = str(folder) if self.simulated else run_folder.name_at_sites(folder)
        self.sidelined: set[str] = set()  # members that cannot train for now
        self._away: set[str] = set()
        self._failed: set[str] | None = None  # in earlier waves
        self._fingerprints: dict[str, str] = {}
        self._most = len({*self.names, *run_folder.members(folder)})
        # Simulated sites share the nodes that there are, so any federation size gives one result.
        self._shared = {
            name: roll.simulated[index % len(roll.simulated)]
            for index, name in enumerate([*self.names, POOLED] if self.simulated else [])
        }

    @property
    def _nodes(self) -> dict[str, int]:
        return self._shared or self._roll.real

    def present(self) -> list[str]:
        """The members that are connected."""
        self._roll.refresh()
        away = set(self.names) - set(self._nodes)
        gone, self._away = away - self._away, away
        self._carry_on({name: f"Site {name!r} is not connected." for name in sorted(gone)})
        return [name for name in self.names if name not in away]

    def admit(self, fingerprints: dict[str, str]) -> None:
        """The members are those that have enrolled. Their data may not change from now on."""
        self._fingerprints |= fingerprints
        self.names = sorted(self._fingerprints)
        self._most = max(self._most, len(self.names))
        if not self.simulated:
            run_folder.add_members(self._roll.progress.folder, self.names)

    def newcomers(self) -> list[str]:
        self._roll.refresh()
        return sorted(set(self._roll.real) - set(self.names))

    def meter(self) -> Meter:
        return time.monotonic(), self.bytes_up, self.bytes_down

    def note(self, site: str, text: str) -> None:
        """For the log, and for the report's readers."""
        progress = self._roll.progress
        run_folder.add_incident(progress.folder, site, progress.activity, text)
        progress.say(text)

    def address(self, envelope: Envelope[Task]) -> Message:
        site, known = envelope.body.site, self._fingerprints
        fingerprint = "".join(known.values()) if site == POOLED else known.get(site, "")
        task = envelope.body.model_copy(update={"run": self._run, "fingerprint": fingerprint})
        content = messages.pack(Envelope(task, envelope.models))
        self.bytes_down += messages.size(content)
        kind = _TYPES.get(type(task), MessageType.QUERY)
        return Message(
            content, self._nodes[task.site], kind, ttl=self._timeout or _LIFETIME_SECONDS
        )

    def send(self, outgoing: list[Message]) -> Iterable[Message]:
        self.exchanges += bool(outgoing)
        return self.grid.send_and_receive(outgoing, timeout=self._timeout) if outgoing else []

    def collect(
        self,
        replies: Iterable[Message],
        asked: Iterable[str],
        kind: type[R],
        check: Check[R] = lambda envelope: None,
    ) -> dict[str, Envelope[R]]:
        """The sound replies, sorted by name so that arrival order changes nothing."""
        answers, names = {}, sorted(asked)
        problems = {
            name: f"No answer came from {name!r}: the node stopped, lost its connection, ran out "
            "of memory or passed round-timeout."
            for name in names
        }
        for reply in replies:
            senders = [n for n in names if self._nodes.get(n) == reply.metadata.src_node_id]
            if reply.has_error() or not senders:  # Flower's own report of a dead node
                continue
            self.bytes_up += messages.size(reply.content)
            envelope = messages.opened(reply)
            body = envelope.body if envelope else None
            if not (envelope and isinstance(body, kind | Failure) and body.site in senders):
                problems[senders[0]] = f"Site {senders[0]!r} sent a reply that is not valid."
            elif isinstance(body, Failure):
                problems[body.site] = (
                    f"Site {body.site!r} failed: {_FAILURES[body.code]}. "
                    "The details are in the site's own log."
                )
            elif fault := check(answer := Envelope(body, envelope.models)):
                problems[body.site] = f"Site {body.site!r} sent {fault}, which was rejected."
            else:
                answers[body.site] = answer
        self._carry_on({name: text for name, text in problems.items() if name not in answers})
        return dict(sorted(answers.items()))

    @contextmanager
    def in_waves(self) -> Iterator[Set[str]]:
        """Exchanges that count as one for the quorum. Gives the sites that have failed so far."""
        self._failed = set()
        try:
            yield self._failed
        finally:
            self._failed = None

    def _carry_on(self, problems: dict[str, str]) -> None:
        failed = set() if self._failed is None else self._failed
        failed.update(problems)
        needed = self._config.quorum
        if self.simulated:  # such a site fails only through a fault that would recur
            needed = len(self.names)
        elif needed == "auto":
            needed = math.ceil(self._most / 2)
        left = len(set(self.names) - failed - self._away - self.sidelined)
        if left < needed or POOLED in problems:
            quorum = [f"That leaves {left} of a quorum of {needed}."] * (not self.simulated)
            raise RunError(" ".join([*problems.values(), *quorum]))
        for name, text in problems.items():
            self.note(name, f"{text} The run went on without it.")

    def exchange(
        self,
        envelopes: Sequence[Envelope[Task]],
        kind: type[R],
        check: Check[R] = lambda envelope: None,
    ) -> dict[str, Envelope[R]]:
        """Tasks for sites that are not connected are dropped."""
        self.present()
        sent = [envelope for envelope in envelopes if envelope.body.site in self._nodes]
        replies = self.send([self.address(envelope) for envelope in sent])
        return self.collect(replies, [envelope.body.site for envelope in sent], kind, check)

    def ask(
        self, tasks: Sequence[Task], kind: type[R], check: Check[R] = lambda envelope: None
    ) -> dict[str, R]:
        envelopes = self.exchange([Envelope(task) for task in tasks], kind, check)
        return {name: envelope.body for name, envelope in envelopes.items()}
