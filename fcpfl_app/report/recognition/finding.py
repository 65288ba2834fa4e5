"""What a recognition run found about the model that it exported."""

from collections.abc import Iterator, Mapping

from fcpfl_app.metrics.results import RecognitionResults
from fcpfl_app.metrics.results.common import Verdict
from fcpfl_app.metrics.results.recognition import PRETRAINED
from fcpfl_app.report.finding import (
    OPPOSITE,
    SYNTHETIC,
    Finding,
    absences,
    on_speakers,
    paragraphs,
    verdict_sentences,
)
from fcpfl_app.report.formats import percent
from fcpfl_app.report.recognition import recipe
from fcpfl_app.report.recognition.lead import LEADS


def describe(results: RecognitionResults) -> Finding:
    verdicts = _verdicts(results)
    return Finding(
        _headline(results, verdicts),
        paragraphs(
            list(_details(results, verdicts)),
            list(recipe.gains(results)),
            list(recipe.choices(results)),
        ),
        list(_cautions(results)),
    )


def _verdicts(results: RecognitionResults) -> dict[str, Verdict]:
    """How the exported method did against each one that it was tested with."""

    def trained_as(name: str) -> str:
        return results.methods[name].same_as or name

    for reference, table in results.comparisons.items():
        if trained_as(reference) == trained_as(results.exported):
            return {name: OPPOSITE[entry.verdict] for name, entry in table.items()}
    # Older results have no table for the exported method, only its rows in the others'.
    rows = {name: table.get(results.exported) for name, table in results.comparisons.items()}
    return {name: row.verdict for name, row in rows.items() if row}


def _headline(results: RecognitionResults, verdicts: Mapping[str, Verdict]) -> str:
    method, lead = results.methods[results.exported], LEADS[results.lead_metric]
    text = (
        f"{on_speakers(method.speakers, results.synthetic)}, {results.exported} made "
        f"{lead.per_100(method)} errors per 100 {lead.unit}"
    )
    if results.exported != PRETRAINED:
        text += f", against {lead.per_100(results.methods[PRETRAINED])} before training"
    if PRETRAINED in verdicts:
        text += f": {recipe.CHANGES[verdicts[PRETRAINED]]}"
    return f"{text}."


def _details(results: RecognitionResults, verdicts: Mapping[str, Verdict]) -> Iterator[str]:
    lead = LEADS[results.lead_metric]
    if results.exported != PRETRAINED and PRETRAINED not in verdicts:
        yield "That difference was not tested, so it may be chance. Resume the run to test it."
    if len(results.methods) > 2 or results.exported == PRETRAINED:
        yield f"{results.exported} is the exported method."
    yield from verdict_sentences(
        {name: verdict for name, verdict in verdicts.items() if name != PRETRAINED},
        better="It made clearly fewer errors than {}.",
        worse="It made clearly more errors than {}.",
    )
    if results.kept_at_sites:
        yield (
            "Each hospital trained its own model, which stays at that hospital. The coordinator's "
            "model folder holds no weights."
        )
    elif results.exported == "local":
        yield "Each site trained its own model, and was scored with it."
    if len(by_seed := lead.by_seed(results.methods[results.exported])) > 1:
        yield (
            f"The figures are means over {len(by_seed)} training seeds. The first seed is the one "
            f"that is kept, and it made {100 * by_seed[0]:.1f} errors per 100 {lead.unit}."
        )
    if sweep := results.sweep:
        why = f"had the lowest dev {lead.name}" if sweep.chosen_on_dev else "was the first that ran"
        yield f"These figures are for {sweep.key} = {sweep.chosen}, which {why}."


def _cautions(results: RecognitionResults) -> Iterator[str]:
    protocol = results.protocol
    if results.synthetic:
        yield SYNTHETIC
    yield from recipe.decoder_cautions(results.decoder)
    if protocol.seen_speaker_share:
        yield "Test speakers were also heard in training, so expect more errors on new people."
    if protocol.seen_text_share > 0.2:
        share = percent(protocol.seen_text_share)
        yield f"{share} of test texts also occur in training, so expect more errors on new text."
    if results.methods[PRETRAINED].speakers < 10:
        yield "With fewer than ten test speakers, intervals are wide and approximate."
    for name, method in results.methods.items():
        if (usage := method.clustering) and not usage.blended:
            total = usage.stable + usage.boundary + usage.unused
            if usage.unused > 0.2 * total:
                yield (
                    f"{name} did not train on {percent(usage.unused / total)} of the utterances. "
                    "They were below the threshold, or in clusters with too few of a site's "
                    "speakers."
                )
    yield from absences(results, protocol.scored_sites)
    if sweep := results.sweep:
        if not sweep.same_split:
            yield (
                f"{sweep.key} changes the split, or a site was away, so the values have "
                "different test data."
            )
        if all(point.methods == sweep.points[0].methods for point in sweep.points):
            yield f"Every value gave the same result. These methods may not use {sweep.key}."
