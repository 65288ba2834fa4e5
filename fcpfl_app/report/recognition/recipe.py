"""How a model came about, in sentences: its backbone, its decoder and its rounds."""

from collections.abc import Collection, Iterator

from fcpfl_app.metrics.results import RecognitionResults
from fcpfl_app.metrics.results.common import Comparison
from fcpfl_app.metrics.results.recognition import (
    ALONE,
    LOCAL,
    PRETRAINED,
    Decoding,
    MethodResults,
    Personalised,
    Score,
    Stopped,
)
from fcpfl_app.report.formats import last_name, listed
from fcpfl_app.report.recognition.lead import Lead, lead_of

CHANGES = {
    "better": "a clear improvement",
    "worse": "clearly worse",
    "no clear difference": "no clear difference",
    "too little data": "too little data to tell",
}
BUILT_IN_LICENCE = (
    "The built-in English language model comes with PocketSphinx, from Carnegie Mellon University, "
    "under the two-clause BSD licence."
)
_LANGUAGE_MODELS = {
    "built-in": "the built-in English language model",
    "own": "the user's own language model",
}


def decoder_name(decoder: Decoding) -> str:
    if decoder.kind == "greedy":
        return "greedy decoding"
    count = decoder.vocabulary
    aids = [_LANGUAGE_MODELS[decoder.language_model]] if decoder.language_model else []
    if count:
        aids.append(f"a vocabulary of {count} {'entry' if count == 1 else 'entries'}")
    return f"beam search with {listed(aids) or 'no language model'}"


def decoder_labels(decoder: Decoding | None) -> list[str]:
    """What a table's title must say, for a score that the user's own text has helped."""
    if decoder is None:
        return []
    own = ["with the user's own language model"] * (decoder.language_model == "own")
    return own + ["with a vocabulary"] * bool(decoder.vocabulary)


def phrase_list(decoder: Decoding | None) -> str:
    """The same as a sentence, for a table or a chart. Empty if there was none."""
    labels = decoder_labels(decoder)
    return f"These figures used a phrase list: the decoder worked {listed(labels)}." * bool(labels)


def site_phrases(results: RecognitionResults, among: Collection[object] | None = None) -> str:
    """Likewise for the methods, or those `among` some, that had the sites' own phrases."""
    shown = results.methods if among is None else among
    names = [name for name, m in results.methods.items() if m.site_phrases and name in shown]
    text = f"The figures of {listed(names)} used a phrase list: each site's own training phrases."
    return text * bool(names)


def own_parts(results: RecognitionResults) -> Iterator[str]:
    """What personalising did for the exported method."""
    lead, base = lead_of(results), results.exported
    for name, method in results.methods.items():
        if not (own := method.personalised) or own.method != base:
            continue
        test = results.comparisons[base][name]
        whose = "the sites' own" if own.level == "site" else "the sites' and the patients' own"
        yield (
            f"With {whose} parts{' and a phrase list' * own.site_phrases} ({name}), "
            f"the model went {change(lead, results.methods[base], method, test, with_unit=True)}"
        )
        yield "Those parts stay at each site, and are not in the exported model."
        if lacking := list(_not_added(results, own)):
            if results.protocol.folds or len(method.wer_by_seed) > 1:
                which = "fold" if results.protocol.folds else "seed"
                yield f"What the sites added is recorded for the first {which} only."
            yield from lacking
        yield from untested_patients(results, method)
    if label := site_phrases(results):
        yield label


def _not_added(results: RecognitionResults, own: Personalised) -> Iterator[str]:
    sites = results.protocol.sites  # without one that was away when the run was resumed
    idle = [site for site, kept in own.kept.items() if site in sites and not kept]
    untried = [s for s in idle if not all(sites[s].splits[n].utterances for n in ("train", "dev"))]
    if untried:
        yield f"Nothing was added at {listed(untried)}, for lack of training rows or dev rows."
    if tried := [site for site in idle if site not in untried]:
        yield f"Nothing helped on the dev rows of {listed(tried)}, so nothing was added there."
    if own.level == "patient" and not any("patient" in kept for kept in own.kept.values()):
        yield (
            "No patient got a part of their own. That takes enough training and dev rows of "
            "the same patient, and a gain on those dev rows."
        )


def untested_patients(results: RecognitionResults, method: MethodResults) -> Iterator[str]:
    """Or a site's gain would pass for that of fitting to each patient."""
    own = method.personalised
    if own and own.level == "patient" and not results.protocol.seen_speaker_share:
        yield (
            "None of the tested patients gave training recordings, so these figures show nothing "
            "about fitting a model to one patient."
        )


def decoder_cautions(decoder: Decoding | None) -> Iterator[str]:
    if decoder and decoder.vocabulary:
        yield (
            "The decoder favoured a vocabulary. These scores hold only for speech that uses its "
            "words about as often as the scored speech does."
        )
    if decoder and decoder.language_model == "own":
        yield (
            "The decoder used the user's own language model. If its text resembles the scored "
            "sentences, expect more errors on other sentences."
        )


def choices(results: RecognitionResults) -> Iterator[str]:
    if backbone := results.backbone:
        name = last_name(backbone.name)
        yield f"The backbone is {name}."
        yield backbone.reason.replace(backbone.name, name)
    if results.decoder:
        yield f"Every score, before training too, is from {decoder_name(results.decoder)}."
    yield from _rounds(results)


def _rounds(results: RecognitionResults) -> Iterator[str]:
    method, lead = results.methods[results.exported], lead_of(results)
    if method.best_round is None or method.stopped is None or not method.history:
        return
    best = method.best_round
    whose = "The first seed's model" if len(method.wer_by_seed) > 1 else "The model"
    start = "the pre-trained model" if results.exported == ALONE else "the warm-up"
    which = f"round {best}" if best else start
    if method.stopped in ("fixed", "no dev"):
        yield f"{whose} is that of {which}."
    elif results.exported in (ALONE, LOCAL):
        yield f"Each site kept the round that did best on its dev rows. The latest is {which}."
    else:
        yield f"{whose} is that of {which}, which did best on the dev rows."
    if not best:
        yield "So the rounds of training at the sites added nothing to this model."
    yield why_stopped(method.stopped, lead)


def why_stopped(stopped: Stopped, lead: Lead) -> str:
    return {
        "fixed": "The config fixed the number of rounds.",
        "no gain": f"Training stopped because the dev {lead.name} no longer improved.",
        "limit": "Training stopped at the limit, max-rounds, so more rounds might have helped.",
        "no dev": "There was no dev score to show whether more rounds would have helped.",
    }[stopped]


def change(
    lead: Lead, before: Score, after: Score, test: Comparison | None, *, with_unit: bool = False
) -> str:
    """The end of a sentence, as in "from 31.0 to 24.5: a clear improvement."."""
    verdict = CHANGES[lead.test(test).conclusion] if test else "a difference that was not tested"
    unit = f" errors per 100 {lead.unit}" * with_unit
    return f"from {lead.per_100(before)} to {lead.per_100(after)}{unit}: {verdict}."


def gains(results: RecognitionResults) -> Iterator[str]:
    """The decoder's gain on each model, and training's without the decoder."""
    lead = lead_of(results)
    untrained, trained = results.methods[PRETRAINED], results.methods[results.exported]
    if not (untrained.greedy and trained.greedy):
        return
    yield (
        "The decoder alone took the untrained model "
        + change(lead, untrained.greedy, untrained, untrained.decoder_gain, with_unit=True)
    )
    if results.exported != PRETRAINED:
        yield (
            "Training by itself, with greedy decoding, took it "
            + change(lead, untrained.greedy, trained.greedy, trained.greedy_training_gain)
        )
        yield (
            "The decoder then took the trained model "
            + change(lead, trained.greedy, trained, trained.decoder_gain)
        )
