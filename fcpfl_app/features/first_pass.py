"""What the pre-trained model makes of each utterance: features, and the untrained score."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fcpfl_app.base.cache import Entry
from fcpfl_app.base.values import Features, Floats
from fcpfl_app.corpus.clips import Clip
from fcpfl_app.features import recognised
from fcpfl_app.speech.decoding import best_path
from fcpfl_app.speech.recogniser import Recognised
from fcpfl_app.speech.runner import Runner


@dataclass(frozen=True)
class FirstPass:
    text: str
    frames: int
    features: Features


def first_pass(
    runner: Runner, clips: Sequence[Clip], reached: Callable[[float], None] = lambda share: None
) -> list[FirstPass]:
    """`reached` hears what share of the uncached audio is done."""
    recogniser, cache, kind = runner.recogniser, runner.cache, _kind(runner)
    entries = {i: entry for i, clip in enumerate(clips) if (entry := cache.get(clip, kind))}
    new = [index for index in range(len(clips)) if index not in entries]
    done, total = 0.0, sum(clips[index].seconds for index in new)
    for at, found in runner.recognise(recogniser.pretrained, [clips[index] for index in new]):
        entries[new[at]] = cache.put(clips[new[at]], kind, _entry(found))
        done += clips[new[at]].seconds
        reached(done / total)
    return [_read(**entries[index]) for index in range(len(clips))]


def first_posteriors(runner: Runner, clips: Sequence[Clip]) -> Iterator[tuple[int, Floats]]:
    """Each clip's index and a CTC model's posteriors, in any order.

    They are large, so only this keeps them. Call it before `first_pass`, which then costs nothing.
    """
    recogniser, cache, kind, new = runner.recogniser, runner.cache, _kind(runner), list[int]()
    for index, clip in enumerate(clips):
        if entry := cache.get(clip, f"{kind}/posteriors"):
            yield index, entry["posteriors"]
        else:
            new.append(index)
    for at, found in runner.recognise(recogniser.pretrained, [clips[index] for index in new]):
        assert found.posteriors is not None, "only a CTC model is given a beam search"
        cache.put(clips[new[at]], kind, _entry(found))
        cache.put(clips[new[at]], f"{kind}/posteriors", {"posteriors": found.posteriors})
        yield new[at], found.posteriors


def _kind(runner: Runner) -> str:
    backbone = runner.recogniser.backbone
    spoken = f" in {backbone.language}" if backbone.language else ""
    return f"{backbone.digest}/first pass{spoken}" if runner.cache.disk else ""


def _entry(found: Recognised) -> Entry:
    entry = {
        "text": np.frombuffer(found.hypothesis.text.encode(), np.uint8),
        "frames": np.array([found.frames]),
        "embedding": found.embedding,
        **recognised.rates(found.hypothesis.times),
    }
    if found.posteriors is not None:
        entry |= recognised.chardiv(best_path(found.posteriors), found.posteriors.shape[1])
    return entry


def _read(text: Floats, frames: Floats, **features: Floats) -> FirstPass:
    return FirstPass(text.tobytes().decode(), int(frames[0]), features)
