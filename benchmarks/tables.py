"""The benchmark's figures as Markdown, each part with its targets."""

from collections.abc import Sequence
from typing import Any

CLUSTERS = 5
Figures = dict[str, Any]


def training(
    untrained: float, plain: Figures, trainer: Figures, product: Figures, blend: Figures
) -> str:
    def speed(figures: Figures, time: str = "seconds") -> float:
        return float(figures["audio"] / figures[time])

    def row(name: str, figures: Figures) -> list[str]:
        speeds, memory = f"{speed(figures):.1f}", f"{figures['memory_gb']:.1f}"
        if "cached_seconds" in figures:
            speeds += f", then {speed(figures, 'cached_seconds'):.1f} cached"
        if "gpu_memory_gb" in figures:
            memory += f", and {figures['gpu_memory_gb']:.1f} on the GPU"
        reached = "Not in 2 epochs" if "reached" in figures else "Not raced"
        if figures.get("reached"):
            reached = f"{figures['reached']['seconds']:.0f}"
        sent = f"{figures['bytes'] / 1e6:,.0f}"
        return [name, speeds, f"{figures['wer']:.3f}", reached, memory, sent]

    heads = ["Recipe", "Audio seconds a second", "Dev WER after an epoch"]
    heads += ["Seconds to the plain WER", "Peak GB", "MB from a site each round, 5 clusters"]
    names = ("Plain", "Trainer", "This product, one model", "`fcpfl-plus`, 5 clusters")
    rows = list(map(row, names, (plain, trainer, product, blend)))
    ours = product["reached"]
    sooner = plain["reached"]["seconds"] / ours["seconds"] if ours else 0.0
    targets = [
        _at_least("Times sooner to the plain WER", sooner, 5),
        _at_least("Times the Trainer's speed, one model", speed(product) / speed(trainer), 1.5),
        _at_least("Times the Trainer's speed, `fcpfl-plus`", speed(blend) / speed(trainer), 1.5),
        _at_least("Times fewer bytes, `fcpfl`", plain["bytes"] / product["bytes"], 30),
        _at_least("Times fewer bytes, `fcpfl-plus`", plain["bytes"] / blend["bytes"], 30),
    ]
    if plain["wer"] >= untrained:
        targets[0][2:] = ["", "Unknown: the plain recipe gained nothing"]
    return (
        f"The untrained dev WER is {untrained:.3f}. This product trims {product['trimmed']:.0%} of "
        f"the audio as silence, which counts as trained.\n\n{_with_targets(heads, rows, targets)}"
    )


def serving(speeds: Figures, features: Figures) -> str:
    names = {
        "plain, one model": "Plain, one model",
        "plain": "Plain, 5 clusters",
        "trainer": "Trainer's peft model, 5 clusters",
        "one model": "fcpfl, one model",
        "fcpfl": "`fcpfl`, 5 clusters",
        "fcpfl-plus": "`fcpfl-plus`, 5 clusters",
    }
    rows = [[name, f"{speeds[way]:.1f}"] for way, name in names.items()]
    targets = [
        _at_most(f"Times one model's cost, `{way}`", speeds["one model"] / speeds[way], 1.2)
        for way in ("fcpfl-plus", "fcpfl")
    ]
    targets.append(
        _at_least("Acoustic features on a core, times real time", features["speed"], 100)
    )
    return _with_targets(["Transcription", "Times real time"], rows, targets)


def growth(sizes: Sequence[Figures], sites: Figures) -> str:
    def pace(before: Figures, after: Figures) -> float:
        added = after["minutes_of_audio"] - before["minutes_of_audio"]
        return float((after["seconds"] - before["seconds"]) / added)

    small, middle, large = sizes
    names = [f"{size['minutes_of_audio']:.0f} minutes of audio" for size in sizes]
    names.append(f"30 sites and 9 clusters, sending {sites['received_gb']:.1f} GB")
    rows = [
        [name, f"{run['seconds']:.0f}", f"{run['memory_gb']:.2f}", f"{run['coordinator_gb']:.2f}"]
        for name, run in zip(names, (*sizes, sites), strict=True)
    ]
    targets = [
        _at_most(
            "Times the time, for 10 times the audio", middle["seconds"] / small["seconds"], 10
        ),
        # Start-up flatters the ratio above, and cancels in this one. 1.2 allows for noise.
        _at_most("Later pace over earlier pace", pace(middle, large) / pace(small, middle), 1.2),
        _at_most(
            "Times the memory, for 20 times the audio", large["memory_gb"] / small["memory_gb"], 1.1
        ),
        _at_most("The coordinator's GB with 30 sites", sites["coordinator_gb"], 2),
    ]
    heads = ["Run", "Seconds", "Peak GB, all processes", "Peak GB, coordinator"]
    return _with_targets(heads, rows, targets)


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
