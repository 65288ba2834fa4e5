"""fcpfl adapt"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fcpfl_app.cli.options import (
    ConfigFile,
    Recogniser,
    Settings,
    Site,
    Vocabulary,
    config_sources,
    print_note,
)

if TYPE_CHECKING:
    from fcpfl_app.api.adapting import AdaptationResults


def adapt(
    model: Recogniser,
    manifest: Annotated[Path, typer.Argument(metavar="MANIFEST", help="Your own recordings.")],
    out: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="A new folder for the adapted model.")
    ],
    config: ConfigFile = None,
    settings: Settings = None,
    vocabulary: Vocabulary = None,
    site: Site = None,
) -> None:
    """Adapt a recogniser to your own patients, on this machine alone."""
    from fcpfl_app import api
    from fcpfl_app.speech import hardware

    hardware.tune_memory()
    adapted = api.adapt(
        model,
        manifest,
        out=out,
        site=site,
        config=config_sources(config, settings, vocabulary),
        progress=print_note,
    )
    _show(adapted.results)
    print(f"The adapted model is {out / 'model'}, and the figures are in adaptation.json.")


def _estimate(value: float | None, bounds: tuple[float, float] | None, sign: str = "") -> str:
    within = f"{bounds[0]:{sign}.3f} to {bounds[1]:{sign}.3f}" if bounds else "no interval"
    return f"{value:{sign}.3f} ({within})"


def _show(results: "AdaptationResults") -> None:
    from fcpfl_app.metrics.comparisons import FEWEST_SPEAKERS
    from fcpfl_app.report.recognition import recipe
    from fcpfl_app.report.recognition.lead import LEADS

    lead = LEADS[results.lead_metric]
    before, change, usage = results.before, results.comparison, results.clusters
    speech = ", SYNTHETIC speech" if results.synthetic else ""
    print(
        f"Test {lead.name} with 95% intervals (unseen speakers: {before.speakers}, "
        f"words: {before.words}{speech})"
    )
    for name, score in (("before", before), ("after", results.after)):
        print(f"  {name:6}  {_estimate(lead.of(score), lead.interval(score))}")
    why = f" (a verdict needs {FEWEST_SPEAKERS} test speakers)" if change.p is None else ""
    print(f"  change  {_estimate(change.difference, change.ci95, '+')}: {change.verdict}{why}")
    print(f"Both scores are from {recipe.decoder_name(results.decoder)}.")
    print(
        f"The model is that of round {results.best_round}.",
        recipe.why_stopped(results.stopped, lead),
    )
    if len(usage.members) > 1:
        print(
            f"Train utterances by cluster: {', '.join(map(str, usage.members))}. "
            f"In several: {usage.boundary}. In none: {usage.unused}."
        )
    for caution in recipe.decoder_cautions(results.decoder):
        print(f"Note: {caution}")
