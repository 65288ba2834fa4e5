"""Exchanges with the sites, by name. One that fails is left out while a quorum remains."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from flwr.app import Message, MessageType
from flwr.serverapp import Grid

from fcpfl_app.base.errors import RunError
from fcpfl_app.config.keys import Config
from fcpfl_app.coordinator import run_folder
from fcpfl_app.coordinator.nodes import NodeDirectory
from fcpfl_app.coordinator.waves import in_waves, site_of
from fcpfl_app.privacy import masks
from fcpfl_app.protocol import wire
from fcpfl_app.protocol.messages import POOLED, Envelope, Failure, FailureCode, Reply, Request
from fcpfl_app.protocol.recognition import EvaluateRequest, PersonaliseRequest, TrainRequest

_LIFETIME_SECONDS = 14 * 24 * 3600  # Flower's 12 hours are less than a long round on a CPU
_TYPES: dict[type, str] = {
    TrainRequest: MessageType.TRAIN,
    PersonaliseRequest: MessageType.TRAIN,
    EvaluateRequest: MessageType.EVALUATE,
}
_FAILURES: dict[FailureCode, str] = {
    "input": "its manifest, audio or node config cannot be used",
    "policy": "its policy does not allow this task, manifest, split, target, model or personalise",
    "masking": "it refused a step of a masked sum, for a key that it has not pinned or a lost term",
    "budget": "the run would pass its privacy budget, or the run's own dp-epsilon",
    "limit": "the run has reached a limit in its policy, on epochs, hours, bytes or questions",
    "withdrawal": "someone whose speech this run used has withdrawn consent, so start a new run",
    "backbone": "it lacks the coordinator's backbone or sentence model, or does not allow it",
    "extra": "it lacks fcpfl's screening extra",
    "diverged": "training diverged, so lower learning-rate",
    "memory": "it ran out of memory, so shorten its longest utterances or raise frozen-layers",
    "capacity": "it has too little memory for this backbone, so choose a smaller one or add memory",
    "disk": "it could not read or write its disk",
    "parts": "it has lost its own model of an earlier round, so restore its records or start anew",
    "protocol": "it could not read the request, so check that both run the same release",
    "internal": "an unexpected error occurred",
}
_NODE_LOST = "the node stopped, lost its connection, ran out of memory or passed round-timeout"
_WORKER_LOST = "the worker that simulated it was killed, ran out of memory or lost its machine"
_INVALID = "Site {!r} sent a reply that is not valid."

R = TypeVar("R", bound=Reply)
Check = Callable[[Envelope[R]], str | None]  # what is wrong with a reply, if anything
Meter = tuple[float, int, int]  # the clock, and the bytes up and down


class Cohort:
    def __init__(
        self, nodes: NodeDirectory, config: Config, simulated_names: Sequence[str]
    ) -> None:
        self.grid, self.simulated = nodes.grid, bool(nodes.simulated)
        self.names = sorted(simulated_names if self.simulated else nodes.real)  # the members
        self.bytes_up = self.bytes_down = self.exchanges = 0
        self._directory, self._config = nodes, config
        self.timeout = _LIFETIME_SECONDS if self.simulated else config.round_timeout
        folder = nodes.progress.folder
        self._run = str(folder) if self.simulated else run_folder.name_at_sites(folder)
        self.sidelined: set[str] = set()  # members that cannot train for now
        self._away: set[str] = set()
        self._failed: set[str] = set()  # in the latest exchange
        self._problems: dict[str, str] = {}  # those of its failures that are not yet reported
        self._fingerprints: dict[str, str] = {}
        self._most = len({*self.names, *run_folder.members(folder)})
        # Simulated sites share the nodes that there are, so any federation size gives one result.
        self._shared = {
            name: nodes.simulated[index % len(nodes.simulated)]
            for index, name in enumerate([*self.names, POOLED] if self.simulated else [])
        }

    @property
    def _nodes(self) -> dict[str, int]:
        return self._shared or self._directory.real

    def present(self) -> list[str]:
        """The members that are connected."""
        self._directory.refresh()
        away = set(self.names) - set(self._nodes)
        gone, self._away = away - self._away, away
        self._carry_on({name: f"Site {name!r} is not connected." for name in gone}, set())
        return [name for name in self.names if name not in away]

    def admit(self, fingerprints: dict[str, str]) -> None:
        """The members are those that have enrolled. Their data may not change from now on."""
        self._fingerprints |= fingerprints
        self.names = sorted(self._fingerprints)
        self._most = max(self._most, len(self.names))
        if not self.simulated:
            run_folder.add_members(self._directory.progress.folder, self.names)

    def newcomers(self) -> list[str]:
        self._directory.refresh()
        nodes, new = self._directory, sorted(set(self._directory.real) - set(self.names))
        if not self.masked:
            return new
        # One key that is not pinned everywhere would make the others refuse the whole sum.
        known, admitted = [name for name in self.names if name in nodes.said], list[str]()
        for name in new:
            everyone = [*known, *admitted, name]
            if all(nodes.has_pinned(site, everyone) for site in everyone):
                admitted.append(name)
            else:
                self.say_once(f"{name} cannot join: it and the others must pin each other's keys.")
        return admitted

    @property
    def masked(self) -> bool:
        return self._directory.masked

    @property
    def smallest_sum(self) -> int:
        return self._directory.smallest_sum(self.names)

    @property
    def sharing_scores(self) -> set[str]:
        nodes, members = self._directory, run_folder.members(self._directory.progress.folder)
        chosen = {site: said.shares_scores for site, said in nodes.said.items()}
        unset = (site for site in members if nodes.shares_by_default and chosen.get(site) is None)
        return {*unset, *(site for site, shares in chosen.items() if shares)}

    def key_of(self, site: str) -> str:
        if self.simulated:
            return masks.public_text(masks.simulated_identity(site).public_key())
        return self._directory.said[site].key

    def say_once(self, text: str) -> None:
        self._directory.progress.say_once(text)

    def meter(self) -> Meter:
        return time.monotonic(), self.bytes_up, self.bytes_down

    def note(self, site: str, text: str) -> None:
        """For the log, and for the report's readers."""
        progress = self._directory.progress
        run_folder.add_incident(progress.folder, site, progress.activity, text)
        progress.say(text)

    def reachable(self) -> set[str]:
        """The members that are connected, and in a simulation all of them pooled."""
        return {*self.present(), *[POOLED] * self.simulated}

    def address(self, envelope: Envelope[Request]) -> Message:
        site, known = envelope.body.site, self._fingerprints
        fingerprint = "".join(known.values()) if site == POOLED else known.get(site, "")
        request = envelope.body.model_copy(update={"run": self._run, "fingerprint": fingerprint})
        kind = _TYPES.get(type(request), MessageType.QUERY)
        content = wire.pack(Envelope(request, envelope.parts))
        return Message(content, self._nodes[site], kind, ttl=self.timeout)

    def send(
        self, messages: Iterable[Message], grid: Grid, timeout: float | None
    ) -> Iterator[Message]:
        """The replies, in the messages' order so that their arrival changes nothing.

        A wave is sent only when the replies to the one before have been taken. A site that has
        failed is not asked again, since a hung one would cost a timeout each time.
        """
        self._failed, self._problems = set(), {}
        for wave in in_waves(messages):
            asked = [site for site in wave if site not in self._failed]
            self.exchanges += bool(asked)
            self.bytes_down += sum(wire.size(wave[site].content) for site in asked)
            outgoing = [wave[site] for site in asked]
            replies = grid.send_and_receive(outgoing, timeout=timeout) if asked else []
            del outgoing  # here and below, so that no two waves are in memory at once
            wave.clear()
            answers = self._answers(replies, asked)
            del replies
            yield from (answers.pop(site) for site in asked if site in answers)
            self._report()

    def _answers(self, replies: Iterable[Message], asked: list[str]) -> dict[str, Message]:
        answers = {}
        why = _WORKER_LOST if self.simulated else _NODE_LOST
        problems = {name: f"No answer came from {name!r}: {why}." for name in sorted(asked)}
        for reply in replies:
            senders = [n for n in problems if self._nodes.get(n) == reply.metadata.src_node_id]
            if reply.has_error() or not senders:  # Flower's own report of a dead node
                continue
            self.bytes_up += wire.size(reply.content)
            if (site := site_of(reply)) not in senders:
                problems[senders[0]] = _INVALID.format(senders[0])
            elif wire.header(reply.content, "kind") == Failure.wire_name:
                problems[site] = _explain(site, reply)
            else:
                answers[site] = reply
        self._problems |= {name: text for name, text in problems.items() if name not in answers}
        return answers

    def read(
        self, replies: Iterable[Message], kind: type[R], check: Check[R] = lambda envelope: None
    ) -> Iterator[Envelope[R]]:
        """The replies that are sound. Any other counts as its site's failure."""
        for reply in replies:
            site, envelope = site_of(reply), wire.opened(reply)
            if not (envelope and isinstance(envelope.body, kind) and envelope.body.site == site):
                self._problems[site] = _INVALID.format(site)
            elif fault := check(answer := Envelope(envelope.body, envelope.parts)):
                self._problems[site] = f"Site {site!r} sent {fault}, which was rejected."
            else:
                yield answer
        self._report()  # for a caller who took all the replies before reading any

    def _report(self) -> None:
        problems, self._problems = self._problems, {}
        self._failed.update(problems)
        self._carry_on(problems, self._failed)

    def _carry_on(self, problems: dict[str, str], failed: set[str]) -> None:
        problems = dict(sorted(problems.items()))
        needed = self._config.quorum
        if self.simulated:  # such a site fails only through a fault that would recur
            needed = len(self.names)
        elif needed == "auto":
            needed = max(math.ceil(self._most / 2), min(self._most, 2))  # one is no federation
        left = len(set(self.names) - failed - self._away - self.sidelined)
        if left < needed or POOLED in problems:
            quorum = [f"That leaves {left} of a quorum of {needed}."] * (not self.simulated)
            raise RunError(" ".join([*problems.values(), *quorum]))
        for name, text in problems.items():
            self.note(name, f"{text} The run went on without it.")

    def exchange(
        self,
        envelopes: Iterable[Envelope[Request]],
        kind: type[R],
        check: Check[R] = lambda envelope: None,
    ) -> dict[str, Envelope[R]]:
        """Each site's last sound reply, by name. Sites that are not connected are not asked."""
        self.present()
        messages = (self.address(e) for e in envelopes if e.body.site in self._nodes)
        replies = self.read(self.send(messages, self.grid, self.timeout), kind, check)
        return dict(sorted({reply.body.site: reply for reply in replies}.items()))

    def ask(
        self, requests: Sequence[Request], kind: type[R], check: Check[R] = lambda envelope: None
    ) -> dict[str, R]:
        replies = self.exchange(map(Envelope, requests), kind, check)
        return {name: reply.body for name, reply in replies.items()}


def _explain(site: str, reply: Message) -> str:
    envelope = wire.opened(reply)
    if not (envelope and isinstance(envelope.body, Failure)):
        return _INVALID.format(site)
    reason = _FAILURES[envelope.body.code]
    return f"Site {site!r} failed: {reason}. The details are in the site's own log."
