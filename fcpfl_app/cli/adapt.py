"""fcpfl adapt"""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from fcpfl_app.base.errors import InputError
from fcpfl_app.cli.options import ConfigFile, Settings

# The exported model fixes the rest.
KEYS = (
    "local-epochs",
    "learning-rate",
    "batch-seconds",
    "dropout",
    "layer-drop",
    "trim-silence",
    "seed",
    "device",
    "precision",
    "cache-gb",
)


def adapt(
    context: typer.Context,
    model: Annotated[Path, typer.Argument(metavar="RUN/model", help="An exported model.")],
    manifest: Annotated[Path, typer.Argument(metavar="MANIFEST", help="Your own recordings.")],
    out: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="A new folder for the adapted model.")
    ],
    config: ConfigFile = None,
    settings: Settings = None,
    site: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whose model, if each site has its own.")
    ] = None,
) -> None:
    """Adapt an exported model to your own patients, on this machine alone."""
    from fcpfl_app.config.layers import parse_setting, read_layer, resolve
    from fcpfl_app.config.specs import adaptation_spec
    from fcpfl_app.recognition.export import read_card

    chosen = dict(map(parse_setting, settings or []))
    if idle := [key for key in chosen if key not in KEYS]:
        raise InputError(f"{idle[0]} has no effect on adapting. The keys are {', '.join(KEYS)}.")
    resolved = resolve([read_layer(config) if config else {}, chosen], context.obj)
    spec = adaptation_spec(resolved, read_card(model).model.tuning)
    from fcpfl_app.recognition import adaptation  # slow, so after the quick checks

    results = adaptation.adapt(
        model, manifest, out, spec, site, lambda line: print(line, file=sys.stderr)
    )
    _show(results)
    print(f"The adapted model is {out / 'model'}, and the figures are in {adaptation.RESULTS}.")


def _estimate(value: float, bounds: list[float] | None, sign: str = "") -> str:
    within = f"{bounds[0]:{sign}.3f} to {bounds[1]:{sign}.3f}" if bounds else "no interval"
    return f"{value:{sign}.3f} ({within})"


def _show(results: dict[str, Any]) -> None:
    from fcpfl_app.metrics.comparisons import FEWEST_SPEAKERS

    before, change, usage = results["before"], results["comparison"], results["clusters"]
    speech = ", SYNTHETIC speech" if results["synthetic"] else ""
    print(
        f"Test WER with 95% intervals (unseen speakers: {before['speakers']}, "
        f"words: {before['words']}{speech})"
    )
    for name in ("before", "after"):
        print(f"  {name:6}  {_estimate(results[name]['wer'], results[name]['ci95'])}")
    why = f" (a verdict needs {FEWEST_SPEAKERS} test speakers)" if change["p"] is None else ""
    print(f"  change  {_estimate(change['difference'], change['ci95'], '+')}: ", end="")
    print(change["verdict"] + why)
    print(
        f"Train utterances by cluster: {', '.join(map(str, usage['members']))}. "
        f"In several: {usage['boundary']}. In none: {usage['unused']}."
    )
