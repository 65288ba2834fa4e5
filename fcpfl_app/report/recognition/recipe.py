"""How a model came about, in sentences: its backbone, its decoder and its rounds."""

from collections.abc import Iterator

from fcpfl_app.metrics.results import RecognitionResults
from fcpfl_app.metrics.results.common import Comparison
from fcpfl_app.metrics.results.recognition import PRETRAINED, Decoding, Score
from fcpfl_app.report.formats import last_name, listed
from fcpfl_app.report.recognition.lead import LEADS

CHANGES = {
    "better": "a clear improvement",
    "worse": "clearly worse",
    "no clear difference": "no clear difference",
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
    method, lead = results.methods[results.exported], LEADS[results.lead_metric]
    if method.best_round is None or method.stopped is None or not method.history:
        return
    best, score = method.best_round, f"dev {lead.name}"
    whose = "The first seed's model" if len(method.wer_by_seed) > 1 else "The model"
    which = f"round {best}" if best else "the warm-up"
    if method.stopped in ("fixed", "no dev"):
        yield f"{whose} is that of {which}."
    elif results.exported == "local":
        yield f"Each site kept the round with its lowest {score}. The latest of them is {which}."
    else:
        yield f"{whose} is that of {which}, which had the lowest {score}."
    yield {
        "fixed": "The config fixed the number of rounds.",
        "no gain": f"Training stopped because the {score} no longer improved.",
        "limit": "Training stopped at the limit, max-rounds, so more rounds might have helped.",
        "no dev": "There was no dev score to show whether more rounds would have helped.",
    }[method.stopped]


def gains(results: RecognitionResults) -> Iterator[str]:
    """The decoder's gain on each model, and training's without the decoder."""
    lead = LEADS[results.lead_metric]
    untrained, trained = results.methods[PRETRAINED], results.methods[results.exported]
    if not (untrained.greedy and trained.greedy):
        return

    def change(before: Score, after: Score, test: Comparison | None, unit: str = "") -> str:
        verdict = CHANGES[test.verdict] if test else "a difference that was not tested"
        return f"from {lead.per_100(before)} to {lead.per_100(after)}{unit}: {verdict}."

    unit = f" errors per 100 {lead.unit}"
    yield (
        "The decoder alone took the untrained model "
        + change(untrained.greedy, untrained, untrained.decoder_gain, unit)
    )
    if results.exported != PRETRAINED:
        yield (
            "Training alone, with greedy decoding, took it "
            + change(untrained.greedy, trained.greedy, trained.greedy_training_gain)
        )
        yield (
            "The decoder then took the trained model "
            + change(trained.greedy, trained, trained.decoder_gain)
        )
