"""The benchmark's figures as Markdown, each part with its targets."""

import math
from collections.abc import Sequence
from typing import Any

CLUSTERS = 5
Figures = dict[str, Any]


def speed(run: Figures) -> float:
    return float(run["audio"] / run["seconds"])


def best_of(runs: Sequence[Figures]) -> Figures:
    """The quickest of the runs with the lowest WER."""
    return min(runs, key=lambda run: (run["wer"], run["seconds"]))


def training(
    untrained: Figures,
    trainers: dict[int, Figures],
    best: Figures,
    ours: dict[str, Figures],
    blend: Figures,
) -> str:
    """`trainers` are by batch size, `best` is the Trainer's, and `ours` are by precision."""

    def row(name: str, run: Figures) -> list[str]:
        memory = f"{run['memory_gb']:.1f}"
        if "gpu_memory_gb" in run:
            memory += f", and {run['gpu_memory_gb']:.1f} on the GPU"
        return [name, f"{speed(run):.1f}", f"{run['wer']:.3f}", memory]

    fastest, whole = max(map(speed, trainers.values())), CLUSTERS * untrained["bytes"]
    rows = [row(f"Trainer, batches of {size}", run) for size, run in trainers.items()]
    rows += [row(f"fcpfl, precision {name}", run) for name, run in ours.items()]
    rows.append(row("`fcpfl-plus`, 5 clusters", blend))
    targets = []
    for name, run in ours.items():
        share = run["reached"]["seconds"] / best["seconds"] if run["reached"] else math.inf
        sooner = _at_most(f"Share of the time to the Trainer's best WER, {name}", share, 0.33)
        if best["wer"] >= untrained["wer"]:
            sooner[2:] = ["", "Unknown: the Trainer gained nothing"]
        targets += [
            _at_least(f"Times the Trainer's speed, {name}", speed(run) / fastest, 1.5),
            sooner,
            _at_least(f"Share of the matrix-product peak, {name}", run["share_of_peak"], 0.6),
        ]
    lost = 100 * (blend["halved_wer"] - blend["wer"])
    targets += [
        _at_least("Times fewer bytes, `fcpfl-plus`", whole / blend["bytes"], 200),
        _at_least("Times fewer bytes, `fcpfl`", whole / ours["auto"]["bytes"], 200),
        _at_most("Points of WER that 16-bit updates add", lost, 0.3),
    ]
    heads = ["Recipe", "Audio seconds a second", "Dev WER after an epoch", "Peak GB"]
    return (
        f"The untrained dev WER is {untrained['wer']:.3f}. The Trainer's best is {best['wer']:.3f},"
        f" after {best['seconds']:.0f} seconds.\n\n{_with_targets(heads, rows, targets)}"
    )


def serving(peers: dict[str, Figures], variants: dict[str, float]) -> str:
    pipeline, targets = peers["pipeline"], []
    rows = [[way, f"{run['speed']:.1f}", f"{run['wer']:.3f}"] for way, run in peers.items()]
    rows += [[f"adapted, {way}", f"{speed:.1f}", ""] for way, speed in variants.items()]
    for way, run in list(peers.items())[1:]:
        targets += [
            _at_least(f"Times the pipeline's speed, {way}", run["speed"] / pipeline["speed"], 2),
            _at_most(f"Points of WER above it, {way}", 100 * (run["wer"] - pipeline["wer"]), 0.3),
        ]
    for way, limit in (("fcpfl-plus", 1.1), ("beam", 1.15)):
        cost = variants["one model"] / variants[way]
        targets.append(_at_most(f"Times one greedy model's time, {way}", cost, limit))
    return _with_targets(["Transcription", "Times real time", "Dev WER"], rows, targets)


def growth(runs: dict[tuple[int, int], Figures], large: Figures) -> str:
    """`runs` are by their sites and files, and the first is the smallest in both."""
    named = {f"{sites} sites, {files:,} files": run for (sites, files), run in runs.items()}
    (_, base), *others = named.items()
    targets = [
        _at_most(
            f"Times the time, {name}",
            run["seconds"] / base["seconds"],
            run["minutes_of_audio"] / base["minutes_of_audio"],
        )
        for name, run in others
    ]
    named[f"30 sites and 9 large clusters, sending {large['received_gb']:.1f} GB"] = large
    most = max(run["coordinator_gb"] for run in named.values())
    rows = [
        [name, f"{run['seconds']:.0f}", f"{run['memory_gb']:.2f}", f"{run['coordinator_gb']:.2f}"]
        for name, run in named.items()
    ]
    heads = ["Run", "Seconds", "Peak GB, all processes", "Peak GB, coordinator"]
    return _with_targets(heads, rows, [*targets, _at_most("The coordinator's GB", most, 2)])


def masks(plain: Figures, masked: Figures) -> str:
    def moved(run: Figures) -> float:
        return float(run["received_gb"] + run["sent_gb"])

    rows = [
        [
            name,
            f"{r['seconds']:.0f}",
            f"{1e3 * moved(r):.0f}",
            str(r["exchanges"]),
            f"{r['wer']:.3f}",
        ]
        for name, r in (("Plain", plain), ("Masked", masked))
    ]
    more = masked["exchanges"] - plain["exchanges"]
    targets = [
        _at_most("Times the time, with masks", masked["seconds"] / plain["seconds"], 1.1),
        _at_most("Times the bytes", moved(masked) / moved(plain), 2),
        # The run has two sums: the counts by cluster, and its one round.
        _at_most("More exchanges for each sum", more / 2, 2),
    ]
    return _with_targets(["Run", "Seconds", "MB up and down", "Exchanges", "WER"], rows, targets)


def _at_least(name: str, found: float, target: float) -> list[str]:
    return [name, f"{target:g} or more", f"{found:.2f}", "Met" if found >= target else "**Missed**"]


def _at_most(name: str, found: float, target: float) -> list[str]:
    return [name, f"{target:g} or less", f"{found:.2f}", "Met" if found <= target else "**Missed**"]


def _with_targets(heads: list[str], rows: list[list[str]], targets: list[list[str]]) -> str:
    return f"{_table(heads, rows)}\n\n{_table(['Measure', 'Target', 'Found', 'Outcome'], targets)}"


def _table(heads: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    first, *others = [f"| {' | '.join(cells)} |" for cells in (heads, *rows)]
    return "\n".join([first, "|" + "---|" * len(heads), *others])
