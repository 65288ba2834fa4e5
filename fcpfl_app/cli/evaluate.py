"""fcpfl evaluate"""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fcpfl_app.cli.options import (
    ConfigFile,
    Patient,
    Recogniser,
    Settings,
    Site,
    Vocabulary,
    config_sources,
    print_note,
)

if TYPE_CHECKING:
    from fcpfl_app.api import Evaluation

FORMAT = 1
_MOST_LISTED = 20  # speakers or rows. --json has them all.


def evaluate(
    model: Recogniser,
    manifest: Annotated[
        Path, typer.Argument(metavar="MANIFEST", help="Recordings with their texts.")
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    out: Annotated[
        Path | None,
        typer.Option(metavar="PAGE.html", help="A new page that shows the errors, word by word."),
    ] = None,
    config: ConfigFile = None,
    settings: Settings = None,
    vocabulary: Vocabulary = None,
    site: Site = None,
    patient: Patient = None,
) -> None:
    """Score a recogniser on the test rows, or on all rows if none is marked as test."""
    from fcpfl_app import api
    from fcpfl_app.api.recognisers import Source
    from fcpfl_app.cli import progress

    sources, _ = config_sources(config, settings, vocabulary), Source.of(model)
    from fcpfl_app.speech import hardware  # it imports torch, so after the quick checks

    hardware.tune_memory()
    with progress.shown() as show:
        found = api.evaluate(
            model, manifest, out=out, site=site, patient=patient, config=sources, progress=show
        )
    if as_json:
        print(json.dumps({"format": FORMAT, **found.model_dump(mode="json")}))
    else:
        _show(found)
        if not out:
            print("To see and hear the errors, add --out errors.html.")
    if out:
        print_note(
            f"The errors are in {out}. It names people and holds their speech: keep it here."
        )


def _show(found: "Evaluation") -> None:
    from fcpfl_app.cli.display import print_table
    from fcpfl_app.report.recognition import recipe
    from fcpfl_app.report.recognition.lead import LEADS

    lead = LEADS[found.lead_metric].answering(found.lead_question)
    other = LEADS["cer" if lead.key == "wer" else "wer"].answering(found.lead_question)
    decoder, own = recipe.decoder_name(found.decoder), lead.answering("these patients")
    speech = ", SYNTHETIC speech" if found.synthetic else ""
    if 1 < len(found.by_speaker) <= _MOST_LISTED:
        print_table(
            f"Each speaker, with a 95% interval for that patient, under {decoder}{speech}",
            ["speaker", lead.name, "words"],
            [[name, own.with_interval(s), str(s.words)] for name, s in found.by_speaker.items()],
        )
    scores = [(decoder, found), *([("greedy decoding", found.greedy)] if found.greedy else [])]
    print_table(
        f"{'The test rows' if found.marked_test else 'All rows'}, with 95% intervals for "
        f"{lead.question} (speakers: {found.speakers}, utterances: {found.utterances}, "
        f"words: {found.words}{speech})",
        ["decoder", lead.name, other.name, "word errors"],
        [
            [name, lead.with_interval(score), other.with_interval(score), str(score.errors)]
            for name, score in scores
        ],
    )
    if found.prompts:
        print_table(
            f"Prompts seen and unseen in the manifest's train rows, under {decoder}{speech}",
            ["prompts", lead.name, "utterances"],
            [[kind, lead.with_interval(s), str(s.utterances)] for kind, s in found.prompts.items()],
        )
    print()
    if lead.other.interval(found):
        print(
            f"For {lead.other.question}, the {lead.name} under {decoder} is "
            f"{lead.other.with_interval(found)}."
        )
    if found.greedy:
        change = recipe.change(lead, found.greedy, found, found.decoder_gain, with_unit=True)
        print(f"The decoder took the model {change}")
    for note in (*_cautions(found), *recipe.decoder_cautions(found.decoder)):
        print(f"Note: {note}")
    for row in found.excluded[:_MOST_LISTED]:
        print(f"Row {row.row} was not scored ({row.reason}). {row.detail}")
    if len(found.excluded) > _MOST_LISTED:
        print(f"In all, {len(found.excluded)} rows were not scored. --json lists them.")
    if found.decoder.language_model == "built-in":
        print(recipe.BUILT_IN_LICENCE)


def _cautions(found: "Evaluation") -> list[str]:
    cautions = {
        "No row is marked as test, so all were scored. If the model was trained on any of them, "
        "expect more errors on new speech.": not (found.marked_test or found.stock),
        "With fewer than ten speakers, intervals for new patients are wide and approximate.": (
            1 < found.speakers < 10
        ),
        "Only the letters that this model can write were scored. To compare it with other models, "
        "set the language, as in --set language=en.": found.language is None,
        "This model was trained on synthetic speech.": found.synthetic_model,
    }
    return [text for text, applies in cautions.items() if applies]
