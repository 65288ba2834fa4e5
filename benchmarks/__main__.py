"""fcpfl beside transformers' Trainer and pipeline: python -m benchmarks [MANIFEST]"""

import argparse
import math
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks import tables
from benchmarks.isolation import alone, on_speech
from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import absolute, read_versioned, write_versioned

FORMAT = 1
_SHORTER = (1 / 2, 1 / 4, 1 / 8)  # of an epoch
_SIZES = ((5, 1600), (5, 16_000), (50, 16_000))  # sites and files
PARTS = ("training", "serving", "growth", "masks")


class Record:
    """Keeps each figure as it comes, so that a stopped benchmark can be resumed."""

    def __init__(self, path: Path, manifest: str, resume: bool) -> None:
        self._path, self._manifest = path, manifest
        self.figures: dict[str, Any] = {}
        if resume:
            kept = read_versioned(path, FORMAT)
            if kept["manifest"] != manifest:
                raise InputError(f"{path} is for another manifest. Leave out --resume.")
            self.figures = kept["figures"]

    def take(self, name: str, measure: Callable[..., Any], *arguments: Any) -> Any:
        if name not in self.figures:
            print(f"Measuring {name}", file=sys.stderr, flush=True)
            self.figures[name] = measure(*arguments)
            content = {"manifest": self._manifest, "figures": self.figures}
            write_versioned(self._path, FORMAT, content)
        return self.figures[name]


def race(train: Callable[[float], dict[str, Any]], target: float) -> dict[str, Any]:
    """One epoch, and the least training that reaches `target`, by halving or doubling once.

    Each budget is a run of its own, with a whole learning-rate schedule.
    """
    whole = train(1)
    if whole["wer"] > target:
        twice = train(2)
        return whole | {"reached": twice if twice["wer"] <= target else None}
    least = whole
    for epochs in _SHORTER:
        if (shorter := train(epochs))["wer"] > target:
            break
        least = shorter
    return whole | {"reached": least}


def _product(measure: Callable[..., Any], precision: str, epochs: float) -> Any:
    return measure("contenders.product", epochs, precision)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", nargs="?", help="if not the synthetic demo corpus")
    parser.add_argument("--out", type=Path, default=Path("runs/bench.json"))
    parser.add_argument("--only", choices=PARTS, action="append")
    parser.add_argument("--resume", action="store_true")
    parser.add_argument("--minutes", type=float, default=math.inf, help="to train on, and of dev")
    options = parser.parse_args()
    manifest = str(absolute(Path(options.manifest))) if options.manifest else ""
    record, parts = Record(options.out, manifest, options.resume), options.only or PARTS

    def measure(function: str, *arguments: Any, minutes: float = options.minutes) -> Any:
        name = " ".join([function, *map(str, (minutes, *arguments))])
        return record.take(name, on_speech, function, {"manifest": manifest}, minutes, *arguments)

    shown = [] if manifest else ["The speech is SYNTHETIC, so its WERs say little."]
    if "training" in parts:
        trainers = {size: measure("peer.trainer", 1, size) for size in (4, 16)}
        curve = [measure("peer.trainer", epochs, 4) for epochs in (*reversed(_SHORTER), 1, 2)]
        best = tables.best_of([*curve, *trainers.values()])
        ours = {
            name: race(partial(_product, measure, name), best["wer"])
            for name in ("auto", "int8")[: 1 + alone("contenders.has_int8")]
        }
        blend = measure("contenders.product", 1, "auto", tables.CLUSTERS)
        shown.append(tables.training(measure("peer.untrained"), trainers, best, ours, blend))
    if "serving" in parts:  # a difference of 0.3 points needs all the dev speech
        peers = measure("serving.against_pipeline", minutes=math.inf)
        shown.append(tables.serving(peers, measure("serving.variants", minutes=math.inf)))
    if "growth" in parts:
        runs = {size: record.take(f"{size}", alone, "growth.with_files", *size) for size in _SIZES}
        shown.append(tables.growth(runs, record.take("sites", alone, "growth.with_sites")))
    if "masks" in parts:
        pair = (
            record.take(f"masks {on}", alone, "growth.with_masks", manifest, on)
            for on in (False, True)
        )
        shown.append(tables.masks(*pair))
    print("\n\n".join(shown))


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(str(error))
