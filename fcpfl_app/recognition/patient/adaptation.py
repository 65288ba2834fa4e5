"""Adapting a recogniser to one patient, and scoring it on their held-back speech."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fcpfl_app.base.cache import Cache
from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import atomic_folder, cache_root
from fcpfl_app.base.writable import check_new
from fcpfl_app.corpus import sound_doubts
from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.corpus.manifest import Row
from fcpfl_app.corpus.summary import amount
from fcpfl_app.corpus.usable import CheckedRows
from fcpfl_app.metrics.counts import Scored
from fcpfl_app.metrics.results.adaptation import AdaptationResults
from fcpfl_app.recognition import adapted_folder, local_rounds
from fcpfl_app.recognition.local_rounds import Rounds, Say
from fcpfl_app.recognition.patient import held_back, summary
from fcpfl_app.recognition.patient.fitting import Fit, Fitter
from fcpfl_app.recognition.patient.phrases import with_phrases
from fcpfl_app.recognition.patient.scorer import Scorer, Transcripts
from fcpfl_app.recognition.saved import SavedModel
from fcpfl_app.recognition.usable import usable_rows
from fcpfl_app.speech.decoder_spec import DecoderSpec
from fcpfl_app.speech.runner import Runner
from fcpfl_app.speech.spec import AdaptationSpec

_MOST_LISTED = 20  # unusable rows


@dataclass(frozen=True)
class Extras:
    for_phrases: DecoderSpec | None  # the beam search that is to learn phrases, if any is
    curve: bool


def adapt(
    model: SavedModel,
    rows: list[Row],
    out: Path,
    spec: AdaptationSpec,
    rounds: Rounds,
    extras: Extras,
    say: Say,
) -> dict[str, Any]:
    """Write the model and its results into the new folder `out`, and return the results."""
    cache = Cache(cache_root(), spec.cache_gb)
    checked, split = _split(model, rows, cache, spec.seed, say)
    train, dev, test = split.train, split.dev or split.test, split.test
    held_out = [u.row.text for u in (*split.dev, *test)]
    decoders, phrased, learnt = [model.decoder(held_out=held_out)], model, 0
    if extras.for_phrases:
        texts = (u.row.text for u in train)
        phrased = model.decoding(with_phrases(extras.for_phrases, texts, model.backbone))
        learnt = len(phrased.card.decoder.vocabulary) - len(extras.for_phrases.vocabulary)
        decoders.append(phrased.decoder(held_out=held_out))
    recogniser, start = model.load(spec.device)
    scorer = Scorer(Runner(recogniser, cache), model.card.layout, model.lead_metric)

    with atomic_folder(out) as new:  # entered first, so that an unwritable place costs no training
        say(f"One patient: {len(train)} utterances to train on, and {len(held_out)} held back")
        weights = local_rounds.routed(scorer.runner, scorer.layout, train)
        local_rounds.check_routed(weights, train)
        fitter = Fitter(scorer, decoders[0], start, dev, spec)
        fit = fitter.fit(train, rounds, say)

        say("Scoring after adapting")
        on_dev = scorer.transcribe(fit.networks, dev, decoders)
        on_test = scorer.transcribe(fit.networks, test, decoders) if split.dev else on_dev
        (before,) = scorer.transcribe(start, test, decoders[:1])
        use_phrases = learnt > 0 and on_dev[1].errors <= on_dev[0].errors
        after = on_test[1 if use_phrases else 0]
        rejected = after if after.errors > before.errors else None
        if rejected:
            fit, after, use_phrases = replace(fit, networks=start, round=0), before, False

        points, outlook = [_point([], before)], "unknown"
        if fit.round and extras.curve:
            more, outlook = _curve(fitter, split, (fit, on_test[0]), rounds, say)
            points += more

        def compare(old: Sequence[Scored], now: Sequence[Scored]) -> dict[str, Any]:
            return replace(after, items=now).beside(replace(before, items=old))

        final, used = phrased if use_phrases else model, vars(split)
        heard = {model.backbone.scoring_text(u.row.text) for u in train}
        phrases = {"entries": learnt, "used": use_phrases, "without": on_test[0].score}
        results = {
            **adapted_folder.common_results(final, checked, used, weights, fit.spec),
            **adapted_folder.changes(before.items, after.items, heard, compare),
            "best_round": fit.round,
            "stopped": fit.stopped,
            "history": fit.history,
            "patient": {
                "unchanged": not (fit.round or use_phrases),
                "rejected": rejected.score if rejected else None,
                "test_rows_chose": not split.dev,
                "adapted_before": model.is_adapted,
                "phrases": phrases if extras.for_phrases else None,
                "curve": points if len(points) > 1 else [],
                "more_recordings": outlook,
            },
        }
        results["summary"] = summary.paragraphs(AdaptationResults.model_validate(results))
        adapted_folder.write(new, final, fit.networks, results)
        check_new(out)  # it may have appeared during training
    return results


def _split(
    model: SavedModel, rows: list[Row], cache: Cache, seed: int, say: Say
) -> tuple[CheckedRows, held_back.Split]:
    checked = usable_rows(held_back.as_one_patient(rows), cache, model.backbone)
    for entry in checked.excluded[:_MOST_LISTED]:
        say(f"Row {entry.row.number} is left out ({entry.reason}). {entry.detail}")
    if len(checked.excluded) > _MOST_LISTED:
        say(f"In all, {len(checked.excluded)} rows are left out.")
    for warning in sound_doubts.warnings(checked):
        say(warning)
    split = held_back.split(checked.or_refuse().usable, rows, seed)
    for part in filter(None, (split.dev, split.test)):
        if not any(model.backbone.scoring_text(u.row.text) for u in part):
            raise InputError(f"{part[0].row.where} has no words to score. Write what was said.")
    in_order = sorted((*split.train, *split.dev, *split.test), key=lambda u: u.row.number)
    return replace(checked, usable=in_order), split


def _point(train: Sequence[Utterance], found: Transcripts) -> dict[str, Any]:
    score = found.score
    minutes = amount(train).seconds / 60
    return {"utterances": len(train), "minutes": minutes, "wer": score["wer"], "cer": score["cer"]}


def _curve(
    fitter: Fitter, split: held_back.Split, whole: tuple[Fit, Transcripts], rounds: Rounds, say: Say
) -> tuple[list[dict[str, Any]], str]:
    """The score with less speech and with all of it, and whether more would help.

    Each smaller set stops and chooses its round by the whole one's rule. Otherwise longer training,
    or a wider choice, would pass for a gain from more speech.
    """
    points = []
    for part in held_back.smaller_sets(split.train, fitter.spec.seed):
        say(f"Adapting again with {len(part)} utterances, to see whether more would help")
        half = fitter.fit(part, rounds, lambda line: say(f"  {line}"))
        (on_half,) = fitter.scorer.transcribe(half.networks, split.test, [fitter.decoder])
        points.append(_point(part, on_half))
    fit, on_all = whole
    if on_all.beside(on_half)["comparison"]["verdict"] == "better":
        outlook = "likely"
    else:
        gained = (on_all.errors, fit.loss) < (on_half.errors, half.loss)
        outlook = "perhaps" if gained else "no sign"
    return [*points, _point(split.train, on_all)], outlook
