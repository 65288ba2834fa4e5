"""What a screening run found about the model that it exported, and those that the sites keep."""

from collections.abc import Iterator, Mapping

from fcpfl_app.corpus.targets import numeric_labels
from fcpfl_app.metrics.results import ClassifierScore, Comparison, ScreeningResults
from fcpfl_app.metrics.results.common import Conclusion
from fcpfl_app.metrics.results.screening import ArmScore
from fcpfl_app.report.finding import (
    OPPOSITE,
    SYNTHETIC,
    Finding,
    absences,
    on_speakers,
    paragraphs,
    verdict_sentences,
)
from fcpfl_app.report.formats import listed

BASELINES = {
    "majority": "the commonest label",
    "mean": "the mean score",
    "site-mean": "each site's own mean",
    "age-sex": "age and sex alone",
}
_SHORTCUTS = {"site": "The site", "age": "Age", "length": "A recording's length"}
_SOURCES = {
    "manifest": "the manifest's typed text",
    "recogniser": "what the recogniser heard, and not from typed text",
}


def lead_key(results: ScreeningResults) -> str:
    return "rmse" if results.target else "macro_f1"


def lead_name(results: ScreeningResults) -> str:
    return "RMSE" if results.target else "macro-F1"


def best(results: ScreeningResults, paradigm: str) -> ArmScore:
    return next(row for row in results.overall if row.arm == results.chosen[paradigm])


def describe(results: ScreeningResults) -> Finding:
    exported, cautions = results.exported, list(_cautions(results))
    if exported and exported.paradigm != "personalised":
        row = best(results, exported.paradigm)
        verdict = _verdict(results, row.paradigm, "The exported model")
        headline = f"{verdict} {_scored(results, row, f'this {row.paradigm} {row.model}')}"
        about = _about_exported(results, row), _about_kept(results), _about_new_sites(results)
        return Finding(headline, paragraphs(*about), cautions)
    # Only the sites' own models were scored.
    row = best(results, results.reference)
    opening, cure = "No model was exported.", []
    if exported:
        opening = "The exported model was not scored."
        cure = [
            f"The exported model is only the shared part of personalised {row.model}, before any "
            "site's own training. To export a model that has a score, add federated to paradigms."
        ]
    verdict = _verdict(results, row.paradigm, "The model that each site keeps")
    scored = _scored(results, row, f"this {row.paradigm} {row.model}")
    details = [*_against(results, _verdicts(results.comparisons)), *_seeds(row, "that is kept")]
    return Finding(f"{verdict} {scored} {opening}", paragraphs(details, cure), cautions)


def _verdict(results: ScreeningResults, paradigm: str, subject: str) -> str:
    if not (unbeaten := results.unbeaten(paradigm)):
        beaten = [BASELINES.get(name, name) for name in results.baselines_overall]
        but = (
            "" if results.beats_baselines(paradigm) else ", but was not tested against age and sex"
        )
        return f"{subject} clearly beat {listed(beaten)}{but}."
    names = listed([BASELINES.get(name, name) for name in unbeaten], "or")
    return f"{subject} should not be used, because it has not clearly beaten {names}."


def _value(score: ClassifierScore) -> str:
    reach = " ({:.2f} to {:.2f})".format(*score.ci95) if score.ci95 else ""
    return f"{score.value:.2f}{reach}"


def _scored(results: ScreeningResults, row: ArmScore, subject: str) -> str:
    opening = f"{on_speakers(row.speakers, results.synthetic)}, {subject}"
    if results.target:
        return f"{opening} predicted {results.target} with an RMSE of {_value(row)}."
    return (
        f"{opening} scored a macro-F1 of {_value(row)} at telling {listed(results.labels)} apart."
    )


def _verdicts(table: Mapping[str, Comparison]) -> dict[str, Conclusion]:
    return {name: entry.conclusion for name, entry in table.items()}


def _named(results: ScreeningResults, name: str) -> str:
    if name in results.chosen:
        return f"{name} training ({best(results, name).value:.2f})"
    return f"{BASELINES.get(name, name)} ({results.baselines_overall[name].value:.2f})"


def _against(results: ScreeningResults, verdicts: Mapping[str, Conclusion]) -> list[str]:
    return verdict_sentences(
        {_named(results, name): verdict for name, verdict in verdicts.items()},
        better="It was clearly better than {}.",
        worse="It was clearly worse than {}.",
    )


def _seeds(row: ArmScore, fate: str) -> list[str]:
    if len(set(by_seed := row.by_seed)) == 1:
        return []
    return [
        f"The scores are means over {len(by_seed)} training seeds. The first seed is the one "
        f"{fate}, and it scored {by_seed[0]:.2f}."
    ]


def _about_exported(results: ScreeningResults, row: ArmScore) -> list[str]:
    if row.paradigm == results.reference:
        verdicts = _verdicts(results.comparisons)
    elif results.exported_comparisons:
        verdicts = _verdicts(results.exported_comparisons)
    else:  # older results tested it against the reference alone
        verdicts = {results.reference: OPPOSITE[results.comparisons[row.paradigm].conclusion]}
    sentences = _against(results, verdicts)
    if names := [_named(results, n) for n in results.baselines_overall if n not in verdicts]:
        sentences.append(
            f"It was not tested against {listed(names, 'or')}. Resume the run to test it."
        )
    return [*sentences, *_seeds(row, "that is exported")]


def _about_kept(results: ScreeningResults) -> list[str]:
    if not (kept := results.kept_at_sites):
        return []
    row = best(results, kept.paradigm)
    sentences = [
        f"Each site also keeps its own {row.paradigm} {row.model}, which is not exported. That "
        f"model scored {_value(row)}.",
    ]
    if results.comparisons_of(kept.paradigm):
        sentences.append(_verdict(results, kept.paradigm, "It"))
    if kept.paradigm == results.reference:
        told = results.exported and results.exported.paradigm  # in the paragraph before
        others = {n: c for n, c in results.comparisons.items() if n in results.chosen and n != told}
        verdicts = _verdicts(others)
        sentences += _against(results, verdicts)
    return sentences


def _about_new_sites(results: ScreeningResults) -> list[str]:
    if not (left_out := results.leave_one_site_out):
        return []
    verdicts = {name: test.verdict for name, test in left_out.comparisons.items()}
    names = [
        BASELINES[n] for n, verdict in verdicts.items() if n in BASELINES and verdict != "better"
    ]
    return [
        f"At a site that took no part in training, the federated model scored "
        f"{_value(left_out.overall)}.",
        *[f"It did not clearly beat {listed(names, 'or')} there."] * bool(names),
    ]


def _cautions(results: ScreeningResults) -> Iterator[str]:
    yield "fcpfl is a research tool, not a diagnostic device."
    if results.synthetic:
        yield SYNTHETIC
    if "age-sex" not in results.baselines_overall:
        yield "Not every site gives ages, so the score may reflect age and not illness."
    for name, score in results.baselines_overall.items():
        if score.speakers < (everyone := best(results, results.reference).speakers):
            yield (
                f"The test against {BASELINES.get(name, name)} is on only {score.speakers} of the "
                f"{everyone} speakers, because a site has no training rows or gives no ages."
            )
    outcome = "score" if results.target else "label"
    for name, shortcut in results.shortcuts.items():
        if shortcut.predicts:
            yield (
                f"{_SHORTCUTS.get(name, name)} alone predicts the {outcome}"
                f", and explains {shortcut.explained:.0%} of its variation. A model can learn that "
                "from the sound in place of the illness."
            )
    if warning := numeric_labels(results.labels):
        yield warning
    if results.transcripts:
        yield f"The transcript features are from {_SOURCES[results.transcripts]}."
    if {"transcript", "recognition"} & {row.features for row in results.overall}:
        yield "fcpfl's authors have not tested its features of language on cognitive decline."
    if names := sorted({row.site for row in results.results if row.one_label}):
        yield (
            f"The test speakers at {listed(names)} all have one label. A constant answer scores "
            "1.00 there, which inflates the mean."
        )
    if names := sorted({row.site for row in results.results if row.thin}):
        yield (
            f"At {listed(names)} a label has only a few test speakers, so intervals there may be "
            "too narrow."
        )
    yield from absences(results, results.protocol.averaged_sites)
