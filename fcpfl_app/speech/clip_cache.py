"""What is computed once for each utterance, kept under the site that owns it."""

from collections.abc import Callable
from dataclasses import dataclass

from fcpfl_app.base.cache import Cache, Entry
from fcpfl_app.corpus.clips import Clip


@dataclass(frozen=True)
class ClipCache:
    disk: Cache | None  # None keeps nothing

    def get(self, clip: Clip, kind: str) -> Entry | None:
        return self.disk.get(clip.owner, f"{clip.key}/{kind}") if self.disk else None

    def put(self, clip: Clip, kind: str, entry: Entry) -> Entry:
        if self.disk:
            self.disk.put(clip.owner, f"{clip.key}/{kind}", entry)
        return entry

    def once(self, clip: Clip, kind: str, compute: Callable[[], Entry]) -> Entry:
        return self.get(clip, kind) or self.put(clip, kind, compute())
