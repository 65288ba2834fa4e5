"""A node: a hospital under its policy, or a simulated site."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import cache_root, file_name
from fcpfl_app.corpus import demo
from fcpfl_app.corpus.groups import Grouping, parse
from fcpfl_app.corpus.manifest import Row, TaskName, fold, read_manifest
from fcpfl_app.corpus.splits import BY_PROMPT, LEAVE_ONE_OUT, SplitSpec
from fcpfl_app.privacy import masks
from fcpfl_app.privacy.minimum import NO_MINIMUM, SpeakerMinimum
from fcpfl_app.protocol.messages import GreetingReply, Request, simulated_folder
from fcpfl_app.protocol.recognition import (
    ModelRequest,
    PersonaliseRequest,
    RecognitionRequest,
    RouteRequest,
)
from fcpfl_app.protocol.screening import ScreeningRequest
from fcpfl_app.site import peers, requirements
from fcpfl_app.site.budget import Budget, RunBudget
from fcpfl_app.site.consent import Withdrawn, mark, read_withdrawn
from fcpfl_app.site.ledger import Ledger
from fcpfl_app.site.policy import NODE_KEY, LimitError, Policy, PolicyError, policy_of
from fcpfl_app.speech import families, memory, sentences
from fcpfl_app.speech.backbone import Backbone
from fcpfl_app.speech.sentences import SentenceModel

Found = TypeVar("Found", Backbone, SentenceModel)


class BackboneError(InputError):
    pass


def _matching(names: list[str], digest: str, find: Callable[..., Found]) -> Found:
    problems: list[str] = []
    for name in names:
        try:
            # A site makes no connection of its own accord, so it never downloads.
            if (found := find(name, download=False)).digest == digest:
                return found
            problems.append(f"{name} differs from the coordinator's.")
        except InputError as error:
            problems.append(str(error))
    raise BackboneError(" ".join([*problems, "List a copy of theirs in the policy's backbones."]))


def _splits_of(request: Request) -> SplitSpec | None:
    if isinstance(request, RecognitionRequest | ScreeningRequest):
        return request.spec.splits
    return None


class Hospital:
    def __init__(self, policy: Policy, chosen: str, run_id: int = 0) -> None:
        """`chosen` is the run's name for one of the policy's manifests."""
        self.policy, self._chosen, self._run_id = policy, chosen, run_id
        self.withdrawn, self.gives_cluster_sums = (
            read_withdrawn(policy.records),
            policy.cluster_sums,
        )
        self.min_cohort = policy.min_cohort
        self.minimum, self.device = SpeakerMinimum(policy.min_speakers), policy.device
        self.cache_gb, self.backbones = policy.cache_gb, policy.backbones

    @property
    def manifest(self) -> Path:
        return self.policy.manifests[self._chosen] if self._chosen else self.policy.manifest

    @cached_property
    def _pinned(self) -> dict[str, str]:
        return peers.read_peers(self.policy.folder) if self.policy.folder else {}

    @cached_property
    def _identity(self) -> masks.Identity:
        if not self.policy.folder:
            raise PolicyError("Secure aggregation needs a site.toml, with node.key beside it.")
        return peers.read_identity(self.policy.folder / NODE_KEY)

    @property
    def greeting(self) -> GreetingReply:
        return GreetingReply(
            site=self.policy.site,
            key=masks.public_text(self._identity.public_key()) if self._pinned else "",
            pinned=self._pinned,
            min_cohort=self.min_cohort,
            requires_masks=self.policy.secure_aggregation,
            requires_noise=bool(self.policy.dp_epsilon),
            shares_scores=self.policy.share_scores,
        )

    def identity(self, site: str) -> masks.Identity:
        return self._identity

    def trusts(self, site: str, peer: str, key: str) -> bool:
        if peer == site:
            return key == masks.public_text(self._identity.public_key())
        return self._pinned.get(peer) == masks.fingerprint(key)

    def budget(self, request: Request) -> RunBudget:
        whole = Budget(self.policy.records, self.policy.dp_epsilon, self.policy.dp_delta)
        return RunBudget(whole, request.run, self.folder_for(request))

    def ledger(self, request: Request) -> Ledger:
        return Ledger(self.policy, request.run, self._run_id)

    def admit(self, request: Request) -> Request:
        """The request as it will be carried out, which is with the site's own split."""
        if request.site != self.policy.site:
            raise PolicyError(
                f"This node is {self.policy.site!r}, and got {request.site!r}'s request."
            )
        if request.task and request.task not in self.policy.tasks:
            raise PolicyError(f"The policy's tasks do not include {request.task!r}.")
        if (spec := _splits_of(request)) and spec.split_by == LEAVE_ONE_OUT:
            raise PolicyError(f"{LEAVE_ONE_OUT} would send out each patient's own score.")
        if self._chosen and self._chosen not in self.policy.manifests:
            raise PolicyError(f"The policy's manifests do not include {self._chosen!r}.")
        target = request.spec.target if isinstance(request, ScreeningRequest) else ""
        if target and fold(target) not in map(fold, self.policy.targets):
            raise PolicyError(f"The policy's targets do not include {target!r}.")
        if isinstance(request, PersonaliseRequest) and not self.policy.personalise:
            raise PolicyError("The policy does not allow personalise.")
        if request.epochs > self.policy.max_epochs:
            raise LimitError("max-epochs")
        self.withdrawn.check(request.run)
        requirements.check(self.policy, request)
        routed = isinstance(request, RouteRequest | ModelRequest) and request.layout.router
        if routed and routed.blocks and not self.policy.cluster_sums:
            digest = hashlib.sha256(routed.model_dump_json().encode()).hexdigest()
            self.ledger(request).count_router(digest)
        if isinstance(request, RecognitionRequest | ScreeningRequest):
            splits = self._own_splits(request.spec.splits, self.ledger(request).split_seed)
            own = request.spec.model_copy(update={"splits": splits})
            return request.model_copy(update={"spec": own})
        return request

    def _own_splits(self, asked: SplitSpec, seed: int | None) -> SplitSpec:
        """Results under many splits could be subtracted until they single out one person."""
        if asked.split_by not in self.policy.split_by:
            raise PolicyError(f"The policy's split-by does not include {asked.split_by!r}.")
        if seed is None or seed == asked.seed:
            return asked
        if asked.split_by in BY_PROMPT:  # or one site would train on another's test prompts
            raise PolicyError(
                f"A split by prompt needs one seed everywhere. The run's is {asked.seed}, and the "
                f"policy's split-seed was {seed} when the run began. Agree on one for a new run."
            )
        return asked.model_copy(update={"seed": seed})

    def note_use(self, request: Request, enrolled: Iterable[Row], trained: Iterable[Row]) -> None:
        """So that a withdrawal can find what was made from a person's speech."""
        self.ledger(request).note(
            caches={str(cache_root())},
            enrolled=set(map(mark, {row.speaker for row in enrolled})),
            trained=set(map(mark, {row.speaker for row in trained})),
        )

    def asked(self, request: Request) -> Self:
        """No request changes a hospital's minimum."""
        return self

    def allows(self, grouping: Grouping) -> bool:
        """A group's name is a cell of the manifest, so the site says which columns may leave."""
        return grouping in parse(self.policy.groups)

    def find_backbone(self, name: str, digest: str) -> Backbone:
        return _matching(self.backbones, digest, families.find)

    def find_sentence_model(self, name: str, digest: str) -> SentenceModel:
        return _matching(self.backbones, digest, sentences.find)

    def check_memory(self, backbone: Backbone, tuning: str, device: str) -> None:
        memory.check(backbone, tuning, self.device or device)

    def rows(self, task: TaskName, labelled: bool = True) -> list[Row]:
        site, rows = self.policy.site, read_manifest(self.manifest, task, labelled=labelled)
        own = [replace(row, site=site) for row in rows if fold(row.site) in ("", fold(site))]
        if not own:
            raise InputError(
                f"{self.manifest} has no row whose site is {site!r}. Correct the policy's site, "
                "or remove the manifest's site column."
            )
        return self.withdrawn.remaining(own)

    def folder_for(self, request: Request) -> Path:
        return self.policy.records / "runs" / file_name(request.run)


@dataclass(frozen=True)
class Simulated:
    """A simulated node, which takes a site's part of the run's manifest."""

    greeting: GreetingReply
    path: str
    minimum: SpeakerMinimum = NO_MINIMUM  # the run's min-speakers, once a request gives it
    device = cache_gb = None
    withdrawn, gives_cluster_sums = Withdrawn(), True
    min_cohort = 2
    backbones = ()  # it loads whichever the coordinator names

    @property
    def manifest(self) -> Path:
        return demo.or_demo(self.path)

    def admit(self, request: Request) -> Request:
        """The data is the researcher's own, so every task is allowed."""
        return request

    def note_use(self, request: Request, enrolled: Iterable[Row], trained: Iterable[Row]) -> None:
        """A researcher honours a withdrawal by changing the manifest."""

    def identity(self, site: str) -> masks.Identity:
        return masks.simulated_identity(site)

    def trusts(self, site: str, peer: str, key: str) -> bool:
        return key == masks.public_text(self.identity(peer).public_key())

    def budget(self, request: Request) -> RunBudget:
        """In the run's folder, and not by its name, which is a path that may change."""
        return RunBudget(Budget(self.folder_for(request)), "", self.folder_for(request))

    def asked(self, request: Request) -> Self:
        spec = _splits_of(request)
        return replace(self, minimum=SpeakerMinimum(spec.simulated_min_speakers)) if spec else self

    def allows(self, grouping: Grouping) -> bool:
        return True

    def find_backbone(self, name: str, digest: str) -> Backbone:
        return _matching([name], digest, families.find)

    def find_sentence_model(self, name: str, digest: str) -> SentenceModel:
        return _matching([name], digest, sentences.find)

    def check_memory(self, backbone: Backbone, tuning: str, device: str) -> None:
        """The coordinator has checked this machine."""

    def rows(self, task: TaskName, labelled: bool = True) -> list[Row]:
        """Every site's, so that the same audio or speaker at two of them is found."""
        return read_manifest(self.manifest, task, labelled=labelled)

    def folder_for(self, request: Request) -> Path:
        return simulated_folder(Path(request.run), request.site)


Node = Hospital | Simulated


def read_node(
    node_config: Mapping[str, Any], run_config: Mapping[str, Any], run_id: int = 0
) -> Node:
    if set(node_config) == {"partition-id", "num-partitions"}:
        greeting = GreetingReply(
            site="", partition=node_config["partition-id"], partitions=node_config["num-partitions"]
        )
        return Simulated(greeting, run_config["manifest"])
    return Hospital(policy_of(node_config), str(run_config.get("site-manifest", "")), run_id)
