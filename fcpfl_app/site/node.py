"""A node: a hospital under its policy, or a simulated site."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import file_name
from fcpfl_app.corpus import demo
from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.corpus.groups import Grouping, parse
from fcpfl_app.corpus.manifest import Row, TaskName, fold, read_manifest
from fcpfl_app.corpus.summary import fingerprint
from fcpfl_app.protocol.messages import POOLED, Presence, Task
from fcpfl_app.site.policy import Policy, PolicyError, policy_of
from fcpfl_app.speech import backbone as backbones


class BackboneError(InputError):
    pass


def _matching(names: list[str], digest: str) -> backbones.Backbone:
    problems = []
    for name in names:
        try:
            # A site makes no connection of its own accord, so it never downloads.
            if (found := backbones.find(name, download=False)).digest == digest:
                return found
            problems.append(f"{name} differs from the coordinator's.")
        except InputError as error:
            problems.append(str(error))
    raise BackboneError(" ".join([*problems, "List a copy of theirs in the policy's backbones."]))


class Hospital:
    def __init__(self, policy: Policy, chosen: str) -> None:
        """`chosen` is the run's name for one of the policy's manifests."""
        self.policy, self._chosen = policy, chosen
        self.presence = Presence(site=policy.site)
        self.min_speakers, self.device = policy.min_speakers, policy.device
        self.cache_gb = policy.cache_gb

    @property
    def manifest(self) -> Path:
        return self.policy.manifests[self._chosen] if self._chosen else self.policy.manifest

    def admit(self, task: Task) -> None:
        if task.site != self.policy.site:
            raise PolicyError(f"This node is {self.policy.site!r}, and got {task.site!r}'s task.")
        if task.task not in self.policy.tasks:
            raise PolicyError(f"The policy's tasks do not include {task.task!r}.")
        if self._chosen and self._chosen not in self.policy.manifests:
            raise PolicyError(f"The policy's manifests do not include {self._chosen!r}.")

    def allows(self, grouping: Grouping) -> bool:
        """A group's name is a cell of the manifest, so the site says which columns may leave."""
        return grouping in parse(self.policy.groups)

    def find_backbone(self, name: str, digest: str) -> backbones.Backbone:
        return _matching(self.policy.backbones, digest)

    def rows(self, task: TaskName) -> list[Row]:
        site, rows = self.policy.site, read_manifest(self.manifest, task)
        own = [replace(row, site=site) for row in rows if fold(row.site) in ("", fold(site))]
        if not own:
            raise InputError(
                f"{self.manifest} has no row whose site is {site!r}. Correct the policy's site, "
                "or remove the manifest's site column."
            )
        return own

    def folder_for(self, task: Task) -> Path:
        return self.policy.records / "runs" / file_name(task.run)


@dataclass(frozen=True)
class Simulated:
    """A simulated node, which takes a site's part of the run's manifest."""

    presence: Presence
    path: str
    min_speakers = 1  # the paper's TORGO clients hold a speaker or two
    device = cache_gb = None

    @property
    def manifest(self) -> Path:
        return demo.or_demo(self.path)

    def admit(self, task: Task) -> None:
        """The data is the researcher's own, so every task is allowed."""

    def allows(self, grouping: Grouping) -> bool:
        return True

    def find_backbone(self, name: str, digest: str) -> backbones.Backbone:
        return _matching([name], digest)

    def rows(self, task: TaskName) -> list[Row]:
        """Every site's, so that the same audio or speaker at two of them is found."""
        return read_manifest(self.manifest, task)

    def folder_for(self, task: Task) -> Path:
        return Path(task.run) / "sites" / file_name(task.site)


Node = Hospital | Simulated


def read_node(node_config: Mapping[str, Any], run_config: Mapping[str, Any]) -> Node:
    if set(node_config) == {"partition-id", "num-partitions"}:
        presence = Presence(
            partition=node_config["partition-id"], partitions=node_config["num-partitions"]
        )
        return Simulated(presence, run_config["manifest"])
    return Hospital(policy_of(node_config), str(run_config.get("site-manifest", "")))


def check_unchanged(node: Node, task: Task, used: list[Utterance]) -> None:
    """One row more can move speakers between splits, and so spoil every score."""
    if task.site != POOLED and task.fingerprint not in ("", fingerprint(used, "resume")):
        raise InputError(
            f"{node.manifest}, its audio or min-speakers has changed during the run. Restore it "
            "to take part again, or start a new run."
        )
