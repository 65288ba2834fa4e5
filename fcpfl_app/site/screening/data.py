"""A site's recordings for screening, and their features as tables."""

import hashlib
import os
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import cached_property

import numpy as np

from fcpfl_app.base.cache import Cache
from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import cache_root, content_hash
from fcpfl_app.base.values import Floats
from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.corpus.manifest import SERVER
from fcpfl_app.corpus.summary import fingerprint
from fcpfl_app.corpus.usable import CheckedRows
from fcpfl_app.protocol.messages import POOLED
from fcpfl_app.protocol.screening import Screening
from fcpfl_app.screening import usable
from fcpfl_app.screening.extraction import Extractor
from fcpfl_app.screening.names import FeatureSet, needs_backbone
from fcpfl_app.screening.table import TEST, Table, folds_of
from fcpfl_app.site.node import Node, check_unchanged
from fcpfl_app.speech.backbone import Backbone

Item = tuple[Utterance, int | None]  # with the seed of its augmentation, for an augmented copy


class SiteData:
    """Nothing is opened until it is needed: most messages need only the cached tables."""

    def __init__(self, node: Node, task: Screening) -> None:
        self.node, self._task, self._design = node, task, task.design
        self._cache = Cache(cache_root(), node.cache_gb or task.design.cache_gb)
        self._tables: dict[FeatureSet, Table] = {}

    @cached_property
    def _federation(self) -> CheckedRows:
        rows, min_speakers = self.node.rows("screening"), self.node.min_speakers
        return usable.prepared(rows, self._design.protocol, self._cache, min_speakers)

    @cached_property
    def own(self) -> CheckedRows:
        site = self._task.site
        return self._federation.part(lambda row: row.site != SERVER and site in (row.site, POOLED))

    @cached_property
    def withheld(self) -> list[str]:
        speakers = Counter(
            split for split, _ in {(u.row.split, u.row.speaker) for u in self.own.usable}
        )
        return sorted(split for split, count in speakers.items() if count < self.node.min_speakers)

    @cached_property
    def used(self) -> list[Utterance]:
        found = [u for u in self.own.usable if u.row.split not in self.withheld]
        check_unchanged(self.node, self._task, found)
        return found

    def split(self, name: str) -> list[Utterance]:
        return [utterance for utterance in self.used if utterance.row.split == name]

    @cached_property
    def secret(self) -> bytes:
        return bytes.fromhex(fingerprint(self.split("test"), "resampling"))

    @cached_property
    def backbone(self) -> Backbone | None:
        digest = self._design.backbone_digest
        return self.node.find_backbone(self._design.backbone, digest) if digest else None

    @cached_property
    def _extractor(self) -> Extractor:
        return Extractor(self._cache, self.backbone, self.node.device or self._design.device)

    def _items(self, name: FeatureSet) -> list[Item]:
        copies = self.split("train") if needs_backbone(name) else []
        return [*((u, None) for u in self.used), *((u, self._design.protocol.seed) for u in copies)]

    def _vector(self, name: FeatureSet, item: Item) -> Floats:
        try:
            return self._extractor.vector(item[0].clip, name, item[1])
        except InputError as error:
            raise InputError(f"{item[0].row.where}: {error}") from error

    def measure(self, seconds: float) -> int:
        """Extract for about that long. It returns how many recordings are done by now."""
        extractor, pending = self._extractor, defaultdict(list)
        for name in self._design.feature_sets:
            for item in self._items(name):
                if not extractor.has(item[0].clip, name, item[1]):
                    pending[item[0].row.number].append((name, item))
        deadline = time.monotonic() + seconds

        def complete(place: int, work: list[tuple[FeatureSet, Item]]) -> bool:
            if place and time.monotonic() > deadline:
                return False
            for name, item in work:
                self._vector(name, item)
            return True

        # openSMILE takes one core a recording. The backbone spreads over the cores by itself.
        cores = int(os.environ.get("OMP_NUM_THREADS") or os.cpu_count() or 1)
        with ThreadPoolExecutor(1 if self.backbone else cores) as pool:
            done = sum(pool.map(complete, range(len(pending)), pending.values()))
        return len(self.used) - len(pending) + done

    def table(self, name: FeatureSet) -> Table:
        if name not in self._tables:
            # By the manifest's content too, so that a row that is withdrawn is never used again.
            parts = (self._design.model_dump_json(), self.node.min_speakers, self._task.fingerprint)
            key = hashlib.sha256(repr((*parts, content_hash(self.node.manifest))).encode())
            place = (self._task.site, f"table/{name}/{key.hexdigest()}")
            if (entry := self._cache.get(*place)) is None:
                entry = asdict(self._build(name))
                self._cache.put(*place, entry)
            self._tables[name] = Table(**entry)
        return self._tables[name]

    def _build(self, name: FeatureSet) -> Table:
        design, items = self._design, self._items(name)
        rows = [utterance.row for utterance, _ in items]
        folds = folds_of(
            [u.row for u in self._federation.usable], design.folds, design.protocol.seed
        )
        return Table(
            values=np.array([self._vector(name, item) for item in items]),
            labels=np.array([design.labels.index(row.label) for row in rows], int),
            speakers=np.unique([row.speaker for row in rows], return_inverse=True)[1],
            folds=np.array([folds[r.speaker] if r.split == "train" else TEST for r in rows], int),
            augmented=np.array([seed is not None for _, seed in items], bool),
        )
