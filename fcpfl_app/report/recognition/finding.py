"""What a recognition run found about the model that it exported."""

from collections.abc import Iterator, Mapping

from fcpfl_app.metrics.results import RecognitionResults
from fcpfl_app.metrics.results.common import Conclusion
from fcpfl_app.metrics.results.recognition import ALONE, LOCAL, PRETRAINED
from fcpfl_app.report.finding import (
    OPPOSITE,
    SYNTHETIC,
    Finding,
    absences,
    on_speakers,
    paragraphs,
    verdict_sentences,
)
from fcpfl_app.report.formats import listed, percent
from fcpfl_app.report.recognition import recipe
from fcpfl_app.report.recognition.lead import Lead, lead_of


def describe(results: RecognitionResults) -> Finding:
    verdicts = _verdicts(results, lead_of(results))
    return Finding(
        _headline(results, verdicts),
        paragraphs(
            list(_details(results, verdicts)),
            list(recipe.own_parts(results)),
            list(_questions(results)),
            list(_prompts(results)),
            list(recipe.gains(results)),
            list(recipe.choices(results)),
        ),
        list(_cautions(results)),
    )


def _verdicts(results: RecognitionResults, lead: Lead) -> dict[str, Conclusion]:
    """How the exported method did against each one that it was tested with."""

    def trained_as(name: str) -> str:
        return results.methods[name].same_as or name

    for reference, table in results.comparisons.items():
        if trained_as(reference) == trained_as(results.exported):
            return {name: OPPOSITE[lead.test(entry).conclusion] for name, entry in table.items()}
    # Older results have no table for the exported method, only its rows in the others'.
    rows = {name: table.get(results.exported) for name, table in results.comparisons.items()}
    return {name: lead.test(row).conclusion for name, row in rows.items() if row}


def _headline(results: RecognitionResults, verdicts: Mapping[str, Conclusion]) -> str:
    method, lead = results.methods[results.exported], lead_of(results)
    text = (
        f"{on_speakers(method.speakers, results.synthetic)}, {results.exported} made "
        f"{lead.per_100(method)} errors per 100 {lead.unit}"
    )
    if results.decoder and results.decoder.phrase_list:
        text += " with a phrase list"
    if results.exported != PRETRAINED:
        text += f", against {lead.per_100(results.methods[PRETRAINED])} before training"
    if PRETRAINED in verdicts:
        text += f": {recipe.CHANGES[verdicts[PRETRAINED]]}{' for these patients' * lead.within}"
    return f"{text}."


def _details(results: RecognitionResults, verdicts: Mapping[str, Conclusion]) -> Iterator[str]:
    lead = lead_of(results)
    if results.exported != PRETRAINED and PRETRAINED not in verdicts:
        yield "That difference was not tested, so it may be chance. Resume the run to test it."
    if (
        sum(not method.personalised for method in results.methods.values()) > 2
        or results.exported == PRETRAINED
    ):
        yield f"{results.exported} is the exported method."
    others = (name for name in verdicts if not results.methods[name].personalised)
    yield from verdict_sentences(
        {name: verdicts[name] for name in others if name != PRETRAINED},
        better="It made clearly fewer errors than {}.",
        worse="It made clearly more errors than {}.",
    )
    if results.kept_at_sites:
        yield (
            "Each hospital trained its own model, which stays at that hospital. The coordinator's "
            "model folder holds no weights."
        )
    elif results.exported in (ALONE, LOCAL):
        yield "Each site trained its own model, and was scored with it."
    if len(by_seed := lead.by_seed(results.methods[results.exported])) > 1:
        yield (
            f"The figures are means over {len(by_seed)} training seeds. The first seed is the one "
            f"that is kept, and it made {100 * by_seed[0]:.1f} errors per 100 {lead.unit}."
        )
    if sweep := results.sweep:
        why = f"had the lowest dev {lead.name}" if sweep.chosen_on_dev else "was the first that ran"
        yield f"These figures are for {sweep.key} = {sweep.chosen}, which {why}."


def _questions(results: RecognitionResults) -> Iterator[str]:
    lead, method = lead_of(results), results.methods[results.exported]
    if lead.within:
        yield (
            "The test speakers were heard in training, so the intervals and verdicts are for these "
            "patients, when they say other things."
        )
    else:
        yield "The intervals and verdicts are for new patients like those who were tested."
    if bounds := lead.other.interval(method):
        whom = "new patients who also give training speech" if lead.within else "these patients"
        yield (
            f"For {whom}, the 95% interval is {100 * bounds[0]:.1f} to {100 * bounds[1]:.1f} "
            f"errors per 100 {lead.unit}."
        )
        if not lead.within and (verdict := _verdicts(results, lead.other).get(PRETRAINED)):
            yield f"For them, the verdict on training is: {recipe.CHANGES[verdict]}."
    if folds := results.protocol.folds:
        yield (
            f"Each of {folds} speakers was tested by a model that never heard them, and the scores "
            "are pooled. The exported model and its rounds are those of the first fold."
        )


def _prompts(results: RecognitionResults) -> Iterator[str]:
    lead, protocol = lead_of(results), results.protocol
    method, untrained = results.methods[results.exported], results.methods[PRETRAINED]
    where = "in training" if protocol.simulated else "in training at their own site"
    for kind, score in method.prompts.items():
        if lead.of(score) is None:
            continue
        if score.utterances == method.utterances:
            yield f"{'Every' if kind == 'seen' else 'No'} test utterance's text is {where}."
            continue
        count = f"{score.utterances} test utterance{'s' * (score.utterances != 1)}"
        subject = f"On the {count} whose text {'is' if kind == 'seen' else 'is not'} {where}"
        if kind in method.prompt_gains:
            old, test = untrained.prompts[kind], method.prompt_gains[kind]
            change = recipe.change(lead, old, score, test, with_unit=True)
            yield f"{subject}, training took it {change}"
        else:
            yield f"{subject}, it made {lead.per_100(score)} errors per 100 {lead.unit}."
    if names := protocol.withheld_prompts:
        yield (
            f"The scores on seen and unseen prompts leave out {listed(names)}, where one of the "
            "two kinds had too few speakers."
        )


def _cautions(results: RecognitionResults) -> Iterator[str]:
    protocol = results.protocol
    if results.synthetic:
        yield SYNTHETIC
    yield from recipe.decoder_cautions(results.decoder)
    if recipe.site_phrases(results):
        yield (
            "A site's own phrases help only where the same things are said again. For other "
            "sentences, go by the scores on unseen prompts."
        )
    if protocol.seen_speaker_share:
        yield "Test speakers were also heard in training, so expect more errors on new people."
    if protocol.seen_text_share > 0.2:
        share = percent(protocol.seen_text_share)
        yield f"{share} of test texts also occur in training, so expect more errors on new text."
    if results.methods[PRETRAINED].speakers < 10:
        whose = " for new patients" * lead_of(results).within
        yield f"With fewer than ten test speakers, intervals{whose} are wide and approximate."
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
