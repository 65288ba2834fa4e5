"""Which rows a site can use. Simulated sites share one check of their common manifest."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from pathlib import Path

from fcpfl_app.base.cache import Cache
from fcpfl_app.base.files import cache_root
from fcpfl_app.base.hashes import content_hash
from fcpfl_app.corpus.dev_rows import set_aside
from fcpfl_app.corpus.manifest import Row
from fcpfl_app.corpus.splits import assign
from fcpfl_app.corpus.usable import CheckedRows
from fcpfl_app.protocol.messages import POOLED
from fcpfl_app.protocol.recognition import RecognitionRequest
from fcpfl_app.recognition.usable import usable_rows
from fcpfl_app.site.node import Node, Simulated
from fcpfl_app.speech.backbone import Backbone


@dataclass(frozen=True)
class Checked:
    rows: CheckedRows
    dev_from_train: frozenset[str]  # the sites whose dev rows were set aside
    audio: dict[str, dict[Path, str | None]]  # by site, each file's hash at the time

    def holds_for(self, site: str) -> bool:
        own = self.audio.values() if site == POOLED else [self.audio.get(site, {})]
        return all(_hash(path) == then for files in own for path, then in files.items())


# Or each of fifty sites would check all fifty's rows for every message.
_latest: dict[Hashable, Checked] = {}


def checked_rows(
    node: Node, request: RecognitionRequest, backbone: Backbone, cache: Cache
) -> Checked:
    """A change to a site's audio is noticed when that site is next asked."""
    site, splits = request.site, request.spec.splits
    fewest, shared = node.minimum.min_speakers, isinstance(node, Simulated)
    key = shared and (
        *(request.run, node.manifest, _hash(node.manifest), splits, fewest),
        *(backbone.digest, backbone.language, cache_root()),
    )
    if (known := _latest.get(key)) and known.holds_for(site):
        return known
    rows = assign(node.rows("asr"), splits, fewest)
    audio = _hashes(rows) if shared else {}
    usable, sites = set_aside(usable_rows(rows, cache, backbone).or_refuse(), splits, fewest)
    found = Checked(usable, frozenset(sites), audio)
    if shared:
        _latest.clear()
        _latest[key] = found
    return found


def _hashes(rows: Iterable[Row]) -> dict[str, dict[Path, str | None]]:
    found = defaultdict[str, dict[Path, str | None]](dict)
    for row in rows:
        found[row.site][row.audio] = _hash(row.audio)
    return found


def _hash(path: Path) -> str | None:
    """None for a file that cannot be read, which the check itself reports."""
    try:
        return content_hash(path)
    except OSError:
        return None
