"""fcpfl adapt"""

import textwrap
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
    from fcpfl_app.metrics.results.adaptation import AdaptationResults, PatientResults

_WIDTH = 80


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
    learn_phrases: Annotated[
        bool, typer.Option("--learn-phrases", help="Favour one patient's own words and phrases.")
    ] = False,
    no_curve: Annotated[
        bool, typer.Option("--no-curve", help="Do not test whether more recordings would help.")
    ] = False,
) -> None:
    """Adapt a recogniser to one patient or to several, on this machine alone."""
    from fcpfl_app import api
    from fcpfl_app.speech import hardware

    hardware.tune_memory()
    adapted = api.adapt(
        model,
        manifest,
        out=out,
        site=site,
        learn_phrases=learn_phrases,
        curve=not no_curve,
        config=config_sources(config, settings, vocabulary),
        progress=print_note,
    )
    results, which = adapted.results, "adapted model"
    if results.patient:
        _show_patient(results, results.patient)
        which = "model"
    else:
        _show(results)
    print(f"The {which} is {out / 'model'}, and the figures are in adaptation.json.")
    print("The folder is patient data. Keep it as safe as the recordings.")


def _show_patient(results: "AdaptationResults", patient: "PatientResults") -> None:
    from fcpfl_app.cli.display import print_table
    from fcpfl_app.report.recognition import recipe
    from fcpfl_app.report.recognition.lead import LEADS

    lead = LEADS[results.lead_metric]
    for paragraph in results.summary:
        print(f"\n{textwrap.fill(paragraph, _WIDTH)}")
    if patient.curve:
        print_table(
            "By the amount of training speech" + ", without learnt phrases" * bool(patient.phrases),
            ["minutes", "utterances", f"errors per 100 {lead.unit} ({lead.name})"],
            [
                [f"{at.minutes:.1f}", str(at.utterances), f"{100 * getattr(at, lead.key):.0f}"]
                for at in patient.curve
            ],
        )
    print("\n" + textwrap.fill(f"The model uses {recipe.decoder_name(results.decoder)}.", _WIDTH))
    for caution in recipe.decoder_cautions(results.decoder):
        print(textwrap.fill(f"Note: {caution}", _WIDTH))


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
        f"Test {lead.name} with 95% intervals for new patients "
        f"(unseen speakers: {before.speakers}, words: {before.words}{speech})"
    )
    for name, score in (("before", before), ("after", results.after)):
        print(f"  {name:6}  {_estimate(lead.of(score), lead.interval(score))}")
    why = f" (a verdict needs {FEWEST_SPEAKERS} test speakers)" if change.p is None else ""
    print(f"  change  {_estimate(change.difference, change.ci95, '+')}: {change.conclusion}{why}")
    for kind, part in results.prompts.items():
        print(
            f"On prompts {kind} in the train rows (utterances: {part.before.utterances}), it went "
            f"from {lead.of(part.before):.3f} to {lead.of(part.after):.3f}."
        )
    print(f"All scores are from {recipe.decoder_name(results.decoder)}.")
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
