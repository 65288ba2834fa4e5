"""Which nodes are there, and which site each one is."""

import time
from collections import Counter
from collections.abc import Collection

from flwr.app import Message, MessageType
from flwr.serverapp import Grid

from fcpfl_app.base.errors import RunError
from fcpfl_app.coordinator.progress import Progress
from fcpfl_app.coordinator.register import registered_names
from fcpfl_app.corpus.manifest import SERVER
from fcpfl_app.privacy.masks import fingerprint
from fcpfl_app.protocol import wire
from fcpfl_app.protocol.messages import Envelope, GreetingReply, GreetingRequest

_PATIENCE_SECONDS = 600
_GRACE_SECONDS = 120  # nodes take about a minute to find a restarted SuperLink
_UNUSABLE = "could not start the app, or its policy is wrong. Its own log has the reason"


class NodeDirectory:
    def __init__(self, grid: Grid, progress: Progress) -> None:
        self.grid, self.progress = grid, progress
        self.real: dict[str, int] = {}  # those that are connected now
        self.simulated: list[int] = []  # by partition
        self._greeted: dict[int, GreetingReply | None] = {}  # None for a node that was refused
        self.said: dict[str, GreetingReply] = {}  # the latest of each real site, even if away
        self.masked = False  # whether this run's sums are
        self.shares_by_default = False  # in a run that began when every copy had all scores
        self._retry_at: dict[int, float] = {}
        self._mismatches: dict[int, str] = {}  # who must upgrade, for each node that differs

    def wait_for(self, min_sites: int, expected: Collection[str]) -> None:
        """Wait for all simulated nodes or `min_sites` real ones, and a while for the expected."""
        began = time.monotonic()
        while True:
            present, waited = self._greet(), time.monotonic() - began
            wanted = max((p.partitions or min_sites for p in present.values()), default=min_sites)
            complete = set(expected) <= {greeting.site for greeting in present.values()}
            if len(present) >= wanted and (complete or waited > _GRACE_SECONDS):
                break
            if waited > (_GRACE_SECONDS if len(self._greeted) >= wanted else _PATIENCE_SECONDS):
                upgrades = "".join(f" Note that {text}." for text in self._mismatches.values())
                raise RunError(
                    f"Only {len(present)} of {wanted} sites connected and were accepted. "
                    f"Start the others, or lower min-sites and quorum.{upgrades}"
                )
            time.sleep(0.5)
        names = Counter(p.site.lower() for p in present.values() if p.site)
        for name, count in names.items():
            if count > 1 or name == SERVER:
                raise RunError(f"The site name {name!r} is taken. Give each node its own.")
        if 0 < names.total() < len(present):
            raise RunError("Some nodes are real sites and some are simulated. Use one kind.")
        self.real = {p.site: node for node, p in present.items() if p.site}
        if not self.real:
            self.simulated = sorted(present, key=lambda node: present[node].partition or 0)

    def refresh(self) -> None:
        """Take note of real nodes that have come or gone. A name stays with its first node."""
        if self.simulated:
            return
        present = self._greet()
        self.real = {site: node for site, node in self.real.items() if node in present}
        for node, greeting in present.items():
            name = greeting.site or SERVER
            if self.real.get(name) == node:
                continue
            if name.lower() in {SERVER, *map(str.lower, self.real)}:
                self._refuse(node, f"claims the site name {name!r}, which is taken")
            else:
                self.real[name] = node

    def smallest_sum(self, sites: Collection[str]) -> int:
        return max((self.said[site].min_cohort for site in sites if site in self.said), default=2)

    def has_pinned(self, site: str, others: Collection[str]) -> bool:
        pinned, keys = self.said[site].pinned, {name: self.said[name].key for name in others}
        # One that has pinned nobody shows no key, and is at fault itself.
        return all(
            name == site or (name in pinned and (not key or pinned[name] == fingerprint(key)))
            for name, key in keys.items()
        )

    def _refuse(self, node: int, why: str) -> None:
        self._greeted[node] = None
        self.progress.say(f"Node {node} is refused: it {why}.")

    def _greet(self) -> dict[int, GreetingReply]:
        online = set(self.grid.get_node_ids())
        # One that was away is greeted again, since its policy may have changed.
        self._greeted = {node: said for node, said in self._greeted.items() if node in online}
        due = {node for node, at in self._retry_at.items() if at < time.monotonic()}
        if new := sorted(online - set(self._greeted) | online & due):
            hellos = [
                Message(wire.pack(Envelope(GreetingRequest())), n, MessageType.QUERY) for n in new
            ]
            answered = self.grid.send_and_receive(hellos, timeout=_PATIENCE_SECONDS)
            replies = {r.metadata.src_node_id: r for r in answered if not r.has_error()}
            registered = registered_names()
            for node in new:
                reply, name = replies.get(node), registered.get(node, f"node {node}")
                body = envelope.body if reply and (envelope := wire.opened(reply)) else None
                self._retry_at.pop(node, None)
                self._mismatches.pop(node, None)
                if not isinstance(body, GreetingReply):
                    self._retry_at[node] = time.monotonic() + _GRACE_SECONDS / 2
                    text = reply and wire.who_must_upgrade(reply.content, name, "the coordinator")
                    if text:
                        self._mismatches[node] = text
                    self._refuse(node, f"cannot be understood, since {text}" if text else _UNUSABLE)
                elif registered.get(node, body.site) != body.site:
                    self._refuse(
                        node, f"has the key of {registered[node]!r} and claims {body.site!r}"
                    )
                else:
                    self._greeted[node] = body
                    if self.real.get(body.site, node) == node:
                        self.said[body.site] = body
        return {node: greeting for node, greeting in self._greeted.items() if greeting}
