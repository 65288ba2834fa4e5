"""Scoring one recogniser on a manifest, on this machine. Nothing is sent."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from fcpfl_app.base.cache import Cache
from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import cache_root
from fcpfl_app.base.model_folder import EXPORT
from fcpfl_app.base.values import Weights
from fcpfl_app.corpus import sound_doubts
from fcpfl_app.corpus.clips import Utterance
from fcpfl_app.corpus.manifest import Row
from fcpfl_app.corpus.splits import grouped
from fcpfl_app.corpus.summary import resampling_secret
from fcpfl_app.corpus.usable import CheckedRows
from fcpfl_app.metrics.alignment import Attempts
from fcpfl_app.metrics.comparisons import family
from fcpfl_app.metrics.counts import Scored, tally
from fcpfl_app.metrics.intervals import UNITS, describe
from fcpfl_app.metrics.results.recognition import Question
from fcpfl_app.recognition import scoring
from fcpfl_app.recognition.decoder_set import DecoderSet
from fcpfl_app.recognition.layout import Layout
from fcpfl_app.recognition.saved import SavedModel
from fcpfl_app.recognition.usable import usable_rows
from fcpfl_app.speech.decoding import GREEDY, Decoder
from fcpfl_app.speech.runner import Runner

_STEP_SECONDS = {"cpu": 60, "cuda": 1000}  # of audio between two reports of progress
Step = Callable[[str, float | None], None]  # what is being done, and the share of it that is done


def test_rows(
    model: SavedModel, rows: Sequence[Row], cache: Cache, say: Callable[[str], None]
) -> CheckedRows:
    """Those that are marked as test, or all if none is."""
    if not any(row.split == "test" for row in rows):
        rows = [replace(row, split="test") for row in rows]
    # All of them, since a run leaves out a test recording that is also among its training rows.
    checked = usable_rows(rows, cache, model.backbone).part(lambda row: row.split == "test")
    utterances = checked.or_refuse().usable
    for warning in sound_doubts.warnings(checked):
        say(warning)
    if not any(model.backbone.scoring_text(u.row.text) for u in utterances):
        raise InputError(
            f"{rows[0].manifest} has no words in the rows to score. Write what was said, and "
            "check that language is the language of the text."
        )
    return checked


def question_of(rows: Sequence[Row], scored: Sequence[Scored]) -> Question:
    """Whom the intervals can speak for, by the manifest's train rows."""
    voices = {row.speaker for row in _trained(rows)}
    heard = 2 * sum(item.speaker in voices for item in scored) >= len(scored)
    alone = len({item.speaker for item in scored}) == 1
    return "these patients" if heard or alone else "new patients"


def _trained(rows: Sequence[Row]) -> list[Row]:
    marked = any(row.split == "test" for row in rows)
    return [row for row in rows if marked and row.split == "train"]


def evaluate(
    model: SavedModel,
    rows: Sequence[Row],
    device: str,
    cache_gb: float,
    step: Step,
    say: Callable[[str], None],
) -> tuple[dict[str, Any], Attempts]:
    """The fields of the API's `Evaluation`, and the transcripts behind them."""
    cache = Cache(cache_root(), cache_gb)
    step("Reading the recordings", None)
    checked, trained = test_rows(model, rows, cache, say), _trained(rows)
    utterances = checked.usable
    step("Loading the model", None)
    decoders = [model.decoder(held_out=[u.row.text for u in utterances])]
    if model.card.decoder.kind != "greedy":
        decoders.append(GREEDY)
    recogniser, networks = model.load(device)
    scored, *plain = transcribe_all(
        Runner(recogniser, cache),
        model.card.layout,
        networks,
        utterances,
        decoders,
        lambda share: step(f"Transcribing {len(utterances)} utterances", share),
    )
    secret, unit = resampling_secret(utterances), UNITS[model.lead_metric]
    total, greedy = [tally(scored, secret)], [tally(items, secret) for items in plain]
    speakers = grouped(sorted(scored, key=lambda item: item.speaker), lambda item: item.speaker)
    texts = {model.backbone.scoring_text(row.text) for row in trained}
    prompts = {
        kind: describe([tally(own, secret)])
        for kind, seen in (("seen", True), ("unseen", False))
        if trained and (own := [item for item in scored if (item.reference in texts) == seen])
    }
    in_order = sorted(utterances, key=_seconds)
    fields = {
        **describe(total),
        "lead_question": question_of(rows, scored),
        "prompts": prompts,
        **model.describe(),
        "precision": "int8" if model.int8 else "fp32",
        "marked_test": any(row.split == "test" for row in rows),
        "greedy": describe(greedy) if greedy else None,
        "decoder_gain": family({"gain": (total, greedy)}, unit)["gain"] if greedy else None,
        "by_speaker": {own[0].speaker: describe([tally(own, secret)]) for own in speakers},
        "excluded": [
            {"row": e.row.number, "reason": e.reason, "detail": e.detail} for e in checked.excluded
        ],
        "stock": model.trained is None and not (model.folder / EXPORT).exists(),
        "synthetic": any(u.row.synthetic for u in utterances),
        "synthetic_model": model.card.synthetic,
    }
    return fields, Attempts(in_order, scored, texts or None, secret)


def transcribe_all(
    runner: Runner,
    layout: Layout,
    networks: Sequence[Weights],
    utterances: Sequence[Utterance],
    decoders: Sequence[Decoder],
    on_step: Callable[[float], None] = lambda share: None,
) -> list[list[Scored]]:
    """For each decoder, the transcripts beside their references. The model runs only once.

    They come in order of length.
    """
    scored: list[list[Scored]] = [[] for _ in decoders]
    together = DecoderSet(decoders)
    parts = list(_parts(utterances, _STEP_SECONDS[runner.recogniser.device.type]))
    for done, part in enumerate(parts):
        on_step(done / len(parts))
        transcription = replace(scoring.transcription_of(runner, layout, part), decoder=together)
        by_decoder = together.unpack(transcription.of_whole(networks))
        for items, texts in zip(scored, by_decoder, strict=True):
            items += scoring.beside_references(part, texts, runner.recogniser.backbone)
    return scored


def _seconds(utterance: Utterance) -> float:
    return utterance.clip.seconds


def _parts(utterances: Sequence[Utterance], seconds: float) -> Iterator[list[Utterance]]:
    """Of like lengths, so that batches need little padding."""
    part: list[Utterance] = []
    for utterance in sorted(utterances, key=_seconds):
        part.append(utterance)
        if sum(u.clip.seconds for u in part) >= seconds:
            yield part
            part = []
    if part:
        yield part
