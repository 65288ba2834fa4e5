"""What adapting to one patient achieved, in words for a therapist."""

from collections.abc import Iterator

from fcpfl_app.metrics.results import Score
from fcpfl_app.metrics.results.adaptation import AdaptationResults, CurvePoint, PatientResults

_UNITS = {"wer": "words", "cer": "characters"}
_FEW = 20  # held-back utterances, with which a learning curve is mostly noise
_OUTLOOKS = {
    "likely": "Very likely. The second half of the training speech brought a clear gain.",
    "perhaps": "Perhaps. All the training speech gave fewer errors than half of it, but that may "
    "be chance.",
    "tied": "Perhaps. All the training speech gave as many errors as half of it, but left the "
    "model surer of the right words.",
    "no sign": "These recordings show no sign of it. Half of the training speech did as well as "
    "all of it, though a small gain could be missed.",
}


def paragraphs(results: AdaptationResults) -> list[str]:
    patient = results.patient
    assert patient is not None, "only one patient's results are put into these words"
    parts = [
        _outcome(results, patient),
        _certainty(results, patient),
        _prompts(results, patient),
        _phrases(results, patient),
        _outlook(results, patient),
        _cautions(results, patient),
    ]
    return [text for part in parts if (text := " ".join(part))]


def _rate(results: AdaptationResults, score: Score | CurvePoint) -> str:
    return f"{100 * getattr(score, results.lead_metric):.0f}"


def _per_100(results: AdaptationResults) -> str:
    return f"errors per 100 {_UNITS[results.lead_metric]}"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _outcome(results: AdaptationResults, patient: PatientResults) -> Iterator[str]:
    before, after, unit = results.before, results.after, _per_100(results)
    where = f"{_count(before.utterances, 'held-back utterance')} ({_count(before.words, 'word')})"
    if patient.unchanged:
        yield "Adapting did not help, so the folder holds the model that you began with."
        yield f"On {where}, it makes {_rate(results, before)} {unit}."
        if patient.rejected:
            yield f"The adapted model made {_rate(results, patient.rejected)}, and was not kept."
        return
    aided = ", with the patient's own phrases," if patient.phrases and patient.phrases.used else ""
    if results.comparison.difference:
        yield (
            f"On {where}, adapting{aided} took the model from {_rate(results, before)} to "
            f"{_rate(results, after)} {unit}."
        )
    else:
        yield (
            f"On {where}, the adapted model{aided} makes {_rate(results, after)} {unit}, just as "
            "the one that you began with does."
        )
        if results.best_round:
            yield "It was kept because it did better on a finer measure, or on the dev rows."
    if not results.best_round:
        yield "Training did not help, so only the decoder has changed."


def _certainty(results: AdaptationResults, patient: PatientResults) -> Iterator[str]:
    change = results.comparison
    if not change.difference:
        return
    yield "How sure is that?"
    if change.p is None:
        yield "There is too little held-back speech to tell the gain from chance."
    elif change.conclusion == "better":
        yield "The gain is clear."
    else:
        yield "The gain may be chance. More recordings would show whether it is real."
    # Beside a gain that may be chance, an interval without zero would claim more than the test.
    if change.p is not None and change.ci95:
        least, most = (round(-100 * bound) for bound in reversed(change.ci95))
        most = min(most, int(_rate(results, results.before)))
        if change.conclusion == "better" or change.ci95[1] >= 0:
            low = f"{-least} more" if least < 0 else f"{least} fewer"
            yield (
                f"On more speech like this from this patient, expect between {low} and {most} "
                f"fewer {_per_100(results)} (a 95% interval)."
            )
    if patient.test_rows_chose:
        yield (
            "The same utterances also chose which model to keep, so the gain is somewhat "
            "optimistic. For a fair figure, score new recordings with `fcpfl evaluate`."
        )
    elif change.conclusion != "better":  # a clear gain was never near being rejected
        yield (
            "A model that did worse on these utterances would not have been kept, so a small gain "
            "is somewhat optimistic."
        )


def _prompts(results: AdaptationResults, patient: PatientResults) -> Iterator[str]:
    seen, unseen = results.prompts.get("seen"), results.prompts.get("unseen")
    if patient.unchanged:
        return
    if not seen:
        yield "None of the held-back texts is among those of the training rows."
    elif not unseen:
        yield (
            "Every held-back text was also trained on, in another recording. So these figures "
            "hold for those texts, and say nothing about anything else that the patient says."
        )
    else:
        yield "Some held-back texts were also trained on, in other recordings, and are easier."
        for name, part in (("those", seen), ("the new texts", unseen)):
            yield (
                f"On {name} ({_count(part.before.utterances, 'utterance')}), the "
                f"{_per_100(results)} went from {_rate(results, part.before)} to "
                f"{_rate(results, part.after)}."
            )


def _phrases(results: AdaptationResults, patient: PatientResults) -> Iterator[str]:
    if not (phrases := patient.phrases) or patient.rejected:
        return
    if phrases.used:
        yield (
            f"The decoder learnt {phrases.entries} of the patient's words and phrases, from the "
            "training rows only. With the decoder that you began with, the model makes "
            f"{_rate(results, phrases.without)} {_per_100(results)}."
        )
    elif not phrases.entries:
        yield "The training rows hold no new words or phrases for the decoder."
    else:
        yield "The patient's own phrases led to more errors, so the decoder does not use them."


def _outlook(results: AdaptationResults, patient: PatientResults) -> Iterator[str]:
    if results.best_round and not patient.curve:
        return  # it was not asked for
    yield "Would more recordings help?"
    if not getattr(results.after, results.lead_metric):
        yield "That cannot be told, since the model makes no errors on the held-back utterances."
    elif patient.more_recordings == "unknown":
        yield (
            "That cannot be told, since training on these did not help. Check that each text is "
            "what was said, and try again with about twice as many."
        )
    else:
        half, whole = (getattr(point, results.lead_metric) for point in patient.curve[-2:])
        tied = patient.more_recordings == "perhaps" and half == whole
        yield _OUTLOOKS["tied" if tied else patient.more_recordings]
        if patient.more_recordings != "likely" and results.before.utterances < _FEW:
            yield "With so few utterances held back, this is only a rough guide."


def _cautions(results: AdaptationResults, patient: PatientResults) -> Iterator[str]:
    if results.stopped == "limit" and results.best_round == results.history[-1].round:
        yield "The last round was the best, so a higher max-rounds might help."
    if patient.adapted_before:
        yield (
            "The model that you began with had been adapted already. If it was trained on any of "
            "the held-back recordings, all these figures are too good: start from the original."
        )
    if results.synthetic:
        yield "Some of the speech behind this model is synthetic."
