"""A site's own data and backbone, opened for one task."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from fcpfl_app.base.cache import Cache
from fcpfl_app.base.files import cache_root
from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.corpus.groups import Grouping
from fcpfl_app.corpus.manifest import SERVER
from fcpfl_app.corpus.splits import assign
from fcpfl_app.corpus.usable import Reason
from fcpfl_app.protocol.messages import POOLED, Recognition, Split
from fcpfl_app.recognition.usable import usable_rows
from fcpfl_app.site.node import Node, check_unchanged
from fcpfl_app.speech import backbone as backbones

SPLITS: tuple[Split, ...] = ("train", "dev", "test")


@dataclass(frozen=True)
class SiteData:
    backbone: backbones.Backbone
    cache: Cache
    device: str
    node: Node
    splits: dict[Split, list[Utterance]]  # only what may be used
    left_out: dict[Reason, int]
    withheld: list[Split]

    def enough(self, utterances: Iterable[Utterance]) -> bool:
        """Whether a number that comes from these may leave the site."""
        return _speakers(utterances) >= self.node.min_speakers

    def groups(self, grouping: Grouping) -> dict[str, list[int]] | None:
        """The test utterances' indices by group, or None if the grouping is withheld.

        All or none: one withheld group could be had by taking the rest from the total.
        """
        if not self.node.allows(grouping):
            return None
        test, members = self.splits["test"], defaultdict(list)
        for index, utterance in enumerate(test):
            members[grouping.of(utterance.row)].append(index)
        if all(self.enough(test[index] for index in part) for part in members.values()):
            return dict(sorted(members.items()))
        return None


def _speakers(utterances: Iterable[Utterance]) -> int:
    return len({utterance.row.speaker for utterance in utterances})


def open_data(node: Node, task: Recognition) -> SiteData:
    setting = task.setting
    backbone = node.find_backbone(setting.model.backbone, setting.backbone_digest)
    cache = Cache(cache_root(), node.cache_gb or setting.cache_gb)
    assigned = assign(node.rows("asr"), setting.protocol, node.min_speakers)
    rows = usable_rows(assigned, cache, backbone).or_refuse()
    own = rows.part(lambda row: row.site != SERVER and task.site in (row.site, POOLED))
    splits = {name: [u for u in own.usable if u.row.split == name] for name in SPLITS}
    withheld = [name for name, part in splits.items() if 0 < _speakers(part) < node.min_speakers]
    splits.update({name: [] for name in withheld})
    check_unchanged(node, task, [utterance for part in splits.values() for utterance in part])
    device = node.device or setting.device
    return SiteData(backbone, cache, device, node, splits, own.counts, withheld)
