"""A site's recordings for screening, and their features as tables."""

import hashlib
import os
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import cached_property

import numpy as np

from fcpfl_app.base.cache import Cache
from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import cache_root, content_hash
from fcpfl_app.base.values import Floats
from fcpfl_app.corpus.clips import READING, Utterance
from fcpfl_app.corpus.targets import with_scores
from fcpfl_app.corpus.usable import CheckedRows
from fcpfl_app.protocol.screening import ScreeningRequest
from fcpfl_app.screening import usable
from fcpfl_app.screening.extraction import Extractor, Tools
from fcpfl_app.screening.names import FeatureSet, is_embedding, text_will_do
from fcpfl_app.screening.table import TEST, Table, folds_of
from fcpfl_app.site.node import Node
from fcpfl_app.site.rows import SiteRows

Item = tuple[Utterance, int | None]  # with the seed of its augmentation, for an augmented copy


class SiteData:
    """Nothing is opened until it is needed: most messages need only the cached tables."""

    def __init__(self, node: Node, request: ScreeningRequest) -> None:
        self.node, self._request, self._spec = node, request, request.spec
        self._cache = Cache(cache_root(), node.cache_gb or request.spec.cache_gb)
        self._tables: dict[FeatureSet, Table] = {}

    @cached_property
    def _federation(self) -> CheckedRows:
        spec, min_speakers = self._spec, self.node.minimum.min_speakers
        rows = with_scores(self.node.rows("screening", labelled=not spec.target), spec.target)
        typed = text_will_do(spec.feature_sets)
        return usable.prepared(rows, spec.splits, self._cache, min_speakers, typed)

    @cached_property
    def rows(self) -> SiteRows:
        return SiteRows(self.node, self._request, self._federation)

    @cached_property
    def tools(self) -> Tools:
        spec, node = self._spec, self.node
        heard, read = spec.backbone_digest, spec.sentence_digest
        return Tools(
            node.find_backbone(spec.backbone, heard) if heard else None,
            spec.transcripts,
            node.find_sentence_model(spec.sentence_model, read) if read else None,
        )

    @property
    def _uses_torch(self) -> bool:
        return bool(self.tools.backbone or self.tools.sentences)

    @cached_property
    def _extractor(self) -> Extractor:
        if self._uses_torch:
            from fcpfl_app.speech import hardware  # it loads torch

            hardware.tune_memory()
        return Extractor(self._cache, self.tools, self.node.device or self._spec.device)

    def _items(self, name: FeatureSet) -> list[Item]:
        copies = self.rows.splits["train"] if is_embedding(name) else []
        return [
            *((u, None) for u in self.rows.used),
            *((u, self._spec.splits.seed) for u in copies),
        ]

    def _vector(self, name: FeatureSet, item: Item) -> Floats:
        try:
            return self._extractor.vector(item[0].clip, name, item[1], item[0].row.text)
        except InputError as error:
            raise InputError(f"{item[0].row.where}: {error}") from error

    def measure(self, seconds: float) -> int:
        """Extract for about that long. It returns how many recordings are done by now."""
        extractor, pending = self._extractor, defaultdict(list)
        for name in self._spec.feature_sets:
            for item in self._items(name):
                if not extractor.has(item[0].clip, name, item[1], item[0].row.text):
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
        with ThreadPoolExecutor(1 if self._uses_torch else cores) as pool:
            done = sum(pool.map(complete, range(len(pending)), pending.values()))
        return len(self.rows.used) - len(pending) + done

    def table(self, name: FeatureSet) -> Table:
        if name not in self._tables:
            # By the manifest and the withdrawals too, so that no row outlives either.
            parts = (
                self._spec.model_dump_json(),
                self.node.minimum.min_speakers,
                self._request.fingerprint,
                READING,
                self._request.run,  # building the table notes whose speech the run uses
                *self.node.withdrawn.people,
            )
            key = hashlib.sha256(repr((*parts, content_hash(self.node.manifest))).encode())
            place = (self._request.site, f"table/{name}/{key.hexdigest()}")
            if (entry := self._cache.get(*place)) is None:
                entry = asdict(self._build(name))
                self._cache.put(*place, entry)
            self._tables[name] = Table(**entry)
        return self._tables[name]

    def _build(self, name: FeatureSet) -> Table:
        spec, items = self._spec, self._items(name)
        rows = [utterance.row for utterance, _ in items]
        folds = folds_of([u.row for u in self._federation.usable], spec.folds, spec.splits.seed)
        return Table(
            values=np.array([self._vector(name, item) for item in items]),
            labels=np.array([0 if spec.target else spec.labels.index(r.label) for r in rows], int),
            speakers=np.unique([row.speaker for row in rows], return_inverse=True)[1],
            folds=np.array([folds[r.speaker] if r.split == "train" else TEST for r in rows], int),
            augmented=np.array([seed is not None for _, seed in items], bool),
            scores=np.array([row.score or 0 for row in rows], float),
        )
