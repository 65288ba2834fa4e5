"""Which recordings screening can measure."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from fcpfl_app.base.cache import Cache
from fcpfl_app.base.values import Floats
from fcpfl_app.corpus import splits
from fcpfl_app.corpus.audio import MAX_RECORDING_SECONDS, RATE
from fcpfl_app.corpus.clips import Clip, Utterance
from fcpfl_app.corpus.manifest import SERVER, Row
from fcpfl_app.corpus.usable import CheckedRows, Exclusion, Reason, check_rows
from fcpfl_app.privacy.minimum import SpeakerMinimum

SHORTEST_SECONDS = 0.5
_LEAST_VOICED_FRAMES = 10
_WINDOW_SECONDS = 10


def unmeasurable(clip: Clip, cache: Cache | None) -> tuple[Reason, str] | None:
    """Why the features would describe no voice, with the cure."""
    if clip.silent:
        return "silent", "is silent. Record it again."
    if clip.seconds < SHORTEST_SECONDS:
        return "too short", f"lasts under {SHORTEST_SECONDS} s. Give a longer recording."
    entry = cache.get(clip.owner, f"{clip.key}/voice") if cache else None
    if entry is None:
        entry = {"voice": np.array([_has_voice(clip.read())])}
        if cache:
            cache.put(clip.owner, f"{clip.key}/voice", entry)
    return None if entry["voice"][0] else ("no voice", "holds no voiced sound. Record it again.")


def _has_voice(wave: Floats) -> bool:
    from fcpfl_app.features import acoustic  # it imports SciPy, which a recognition check can skip

    step = _WINDOW_SECONDS * RATE
    windows = (wave[at : at + step] for at in range(0, len(wave), step))
    return any(acoustic.periodic_frames(window) >= _LEAST_VOICED_FRAMES for window in windows)


def obstacle(cache: Cache | None, text_will_do: bool, utterance: Utterance) -> Exclusion | None:
    row = utterance.row
    if not row.label and row.score is None:
        return Exclusion(row, "no label", "Its label is empty. Fill it in.")
    if not row.recorded:
        cure = 'It has no audio. Add its recording, or set feature-sets = "transcript".'
        return None if text_will_do else Exclusion(row, "missing", cure)
    found = unmeasurable(utterance.clip, cache)
    return Exclusion(row, found[0], f"{row.audio} {found[1]}") if found else None


def usable_rows(
    rows: Iterable[Row], cache: Cache | None, text_will_do: bool = False
) -> CheckedRows:
    return check_rows(rows, cache, MAX_RECORDING_SECONDS, partial(obstacle, cache, text_will_do))


def assigned(rows: list[Row], protocol: splits.SplitSpec, min_speakers: int = 1) -> list[Row]:
    """Sites and splits for screening. Tuning has folds of its own, so dev rows are trained on."""
    rows = [replace(row, split="train") if row.split == "dev" else row for row in rows]
    protocol = protocol.model_copy(update={"server_share": 0.0, "split_by": "speaker"})
    return splits.assign(rows, protocol, min_speakers, by_label=True)


def _label_at_site(row: Row) -> tuple[str, str]:
    return row.site, row.label


def prepared(
    rows: list[Row],
    protocol: splits.SplitSpec,
    cache: Cache | None,
    min_speakers: int = 1,
    text_will_do: bool = False,
) -> CheckedRows:
    """The usable rows, with sites and splits. A split that is made here has usable rows only."""
    found = usable_rows(assigned(rows, protocol, min_speakers), cache, text_will_do).or_refuse()
    # A label's name leaves the site, so one that too few speakers have is left out.
    rare = SpeakerMinimum(min_speakers).too_small(
        (u for u in found.usable if u.row.label), _label_at_site
    )
    usable = [u for u in found.usable if _label_at_site(u.row) not in rare]
    excluded = found.excluded + [
        Exclusion(utterance.row, "rare label", "Too few speakers have its label.")
        for utterance in found.usable
        if _label_at_site(utterance.row) in rare
    ]
    if usable and not any(row.split for row in rows if row.site != SERVER):
        again = assigned([replace(u.row, split="") for u in usable], protocol, min_speakers)
        usable = [replace(u, row=row) for u, row in zip(usable, again, strict=True)]
    return CheckedRows(usable, excluded)
