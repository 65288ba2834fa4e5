"""fcpfl beside the plain recipe and the transformers Trainer: python -m benchmarks [MANIFEST]"""

import argparse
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
    for epochs in (1 / 2, 1 / 4, 1 / 8):
        if (shorter := train(epochs))["wer"] > target:
            break
        least = shorter
    return whole | {"reached": least}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", nargs="?", help="if not the synthetic demo corpus")
    parser.add_argument("--out", type=Path, default=Path("runs/bench.json"))
    parser.add_argument("--only", choices=PARTS, action="append")
    parser.add_argument("--resume", action="store_true")
    options = parser.parse_args()
    manifest = str(absolute(Path(options.manifest))) if options.manifest else ""
    record, parts = Record(options.out, manifest, options.resume), options.only or PARTS

    def measure(function: str, *arguments: Any) -> Any:
        name = " ".join([function, *map(str, arguments)])
        return record.take(name, on_speech, function, {"manifest": manifest}, *arguments)

    shown = [] if manifest else ["The speech is SYNTHETIC, so its WERs say little."]
    if "training" in parts:
        before, target = measure("contenders.untrained"), measure("contenders.plain", 1)
        raced = [
            race(partial(measure, f"contenders.{name}"), target["wer"])
            for name in ("plain", "trainer", "product")
        ]
        blend = measure("contenders.product", 1, tables.CLUSTERS)
        shown.append(tables.training(before["wer"], *raced, blend))
    if "serving" in parts:
        shown.append(tables.serving(measure("serving.transcription"), measure("serving.features")))
    if "growth" in parts:
        sizes = [record.take(f"audio x{n}", alone, "growth.with_audio", n) for n in (1, 10, 20)]
        shown.append(tables.growth(sizes, record.take("sites", alone, "growth.with_sites")))
    if "masks" in parts:
        runs = (
            record.take(f"masks {on}", alone, "growth.with_masks", manifest, on)
            for on in (False, True)
        )
        shown.append(tables.masks(*runs))
    print("\n\n".join(shown))


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(str(error))
