"""A site's own speech and backbone, opened for one request."""

from collections import defaultdict
from collections.abc import Callable
from typing import TypeVar

from fcpfl_app.base.cache import Cache
from fcpfl_app.base.files import cache_root
from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.corpus.groups import Grouping
from fcpfl_app.corpus.manifest import Row
from fcpfl_app.corpus.summary import prompt_kinds
from fcpfl_app.metrics.results.recognition import Prompts
from fcpfl_app.protocol.recognition import RecognitionRequest
from fcpfl_app.site.node import Node
from fcpfl_app.site.recognition.checked import checked_rows
from fcpfl_app.site.rows import SiteRows

Group = TypeVar("Group", bound=str)


class SiteData(SiteRows):
    split_names = ("train", "dev", "test")

    def __init__(self, node: Node, request: RecognitionRequest) -> None:
        spec, self.node = request.spec, node
        found = node.find_backbone(spec.model.backbone, spec.backbone_digest)
        self.backbone = found.speaking(spec.model.language)
        self.cache = Cache(cache_root(), node.cache_gb or spec.cache_gb)
        self.device = node.device or spec.device
        checked = checked_rows(node, request, self.backbone, self.cache)
        self.dev_from_train = request.site in checked.dev_from_train
        super().__init__(node, request, checked.rows)

    @property
    def _hashed(self) -> list[Utterance]:
        return [utterance for part in self.splits.values() for utterance in part]

    @property
    def held_out_texts(self) -> list[str]:
        """A language model that had read these answers would flatter the score."""
        return [u.row.text for u in self.own.usable if u.row.split in ("dev", "test")]

    def groups(self, grouping: Grouping) -> dict[str, list[int]] | None:
        """The test utterances' indices by group, or None if the grouping is withheld."""
        return self._parted(grouping.of) if self.node.allows(grouping) else None

    def prompts(self) -> dict[Prompts, list[int]] | None:
        """Likewise, by whether their text occurs in training."""
        return self._parted(prompt_kinds(self.trained, self.backbone.scoring_text))

    def _parted(self, group: Callable[[Row], Group]) -> dict[Group, list[int]] | None:
        """All or none: one withheld group could be had by taking the rest from the total."""
        test, members = self.splits["test"], defaultdict(list)
        if self.node.minimum.too_small(test, group):
            return None
        for index, utterance in enumerate(test):
            members[group(utterance.row)].append(index)
        return dict(sorted(members.items()))
