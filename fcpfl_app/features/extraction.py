"""From clips to their features, through the cache."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from fcpfl_app.base.values import Features
from fcpfl_app.corpus.clips import Clip
from fcpfl_app.features import acoustic
from fcpfl_app.features.first_pass import first_pass
from fcpfl_app.features.names import ACOUSTIC, TIMBRE
from fcpfl_app.speech.clip_cache import ClipCache
from fcpfl_app.speech.runner import Runner


def extract(
    runner: Runner,
    clips: Sequence[Clip],
    names: Sequence[str],
    reached: Callable[[float], None] = lambda share: None,
) -> Features:
    """A row for each clip. The backbone runs only if one of `names` needs it."""
    found: list[Features] = [{} for _ in clips]
    if any(name in ACOUSTIC for name in names):
        with_pitch = bool(runner.cache.disk or acoustic.PITCHED & set(names))  # an entry is whole
        for values, clip in zip(found, clips, strict=True):
            values.update(runner.cache.once(clip, "acoustic", partial(_acoustic, clip, with_pitch)))
    if TIMBRE in names:
        for values, clip in zip(found, clips, strict=True):
            values.update(runner.cache.once(clip, TIMBRE, partial(_timbre, clip)))
    if set(names) - {*ACOUSTIC, TIMBRE}:
        for values, first in zip(found, first_pass(runner, clips, reached), strict=True):
            values.update(first.features)
    return {name: np.array([values[name] for values in found], np.float64) for name in names}


def _acoustic(clip: Clip, with_pitch: bool) -> Features:
    return acoustic.measure(clip.read(), with_pitch)


def _timbre(clip: Clip) -> Features:
    return {TIMBRE: acoustic.timbre(clip.read())}


def speech_span(cache: ClipCache, clip: Clip) -> tuple[float, float]:
    entry = cache.once(clip, "span", lambda: {"span": np.array(acoustic.speech_span(clip.read()))})
    return float(entry["span"][0]), float(entry["span"][1])
