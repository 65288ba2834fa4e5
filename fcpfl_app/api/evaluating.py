"""Scoring a recogniser on one machine."""

from collections.abc import Mapping

from fcpfl_app.api.arguments import ConfigSources, PathLike, as_path
from fcpfl_app.api.boundary import public_call, steps
from fcpfl_app.api.recognisers import USING_KEYS, Settings, Source, in_precision, open_model
from fcpfl_app.base.errors import InputError
from fcpfl_app.base.writable import check_cache, check_free
from fcpfl_app.corpus import row_languages
from fcpfl_app.corpus.manifest import read
from fcpfl_app.launch.events import ProgressCallback, ProgressEvent
from fcpfl_app.metrics.results import Comparison, Score
from fcpfl_app.metrics.results.common import Frozen
from fcpfl_app.metrics.results.recognition import Decoding, Metric, Prompts, Question
from fcpfl_app.report.formats import last_name

_KEYS = (*USING_KEYS, "cache-gb")


class UnscoredRow(Frozen):
    """A row that could not be scored.

    Attributes:
        row: Its number in the manifest.
        reason: The kind of fault, as `check` names it.
        detail: What is wrong, and how to correct it.
    """

    row: int
    reason: str
    detail: str


class Evaluation(Score):
    """A recogniser's `Score` on a manifest, and how it came about.

    Attributes:
        wer, ci95, cer, cer_ci95, errors, words, speakers, utterances: See `Score`.
        ci95_within, cer_ci95_within: See `Score`.
        lead_question: "these patients" for one speaker, or if the manifest's train rows have the
            same speakers. `ci95_within` then fits best. Otherwise "new patients", and `ci95` does.
        prompts: The scores on texts that are "seen" in the manifest's train rows, and "unseen".
            Empty if it has no train rows. What the model was really trained on is not known.
        marked_test: Whether the manifest marks test rows. If not, every row was scored.
        language: The code of the language that was scored, or None for the model's own letters.
        lead_metric: "cer" for a language that is written without spaces, and otherwise "wer".
        decoder: The decoder behind the score.
        greedy: The score under greedy decoding. None if that is the decoder.
        decoder_gain: The paired test of the score against `greedy`, in `lead_metric`, or None.
        by_speaker: Each speaker's score.
        excluded: The rows that were to be scored, and could not be.
        stock: Whether it is a transformers folder or a Hugging Face model, not an exported one.
        synthetic: Whether any of the scored speech is synthetic.
        synthetic_model: Whether the model was trained on any synthetic speech.
        precision: "fp32", or "int8" if the model really ran in that.
    """

    wer: float
    lead_question: Question
    prompts: Mapping[Prompts, Score]
    marked_test: bool
    language: str | None
    lead_metric: Metric
    decoder: Decoding
    greedy: Score | None
    decoder_gain: Comparison | None
    by_speaker: Mapping[str, Score]
    excluded: tuple[UnscoredRow, ...]
    stock: bool
    synthetic: bool
    synthetic_model: bool
    precision: str = "fp32"


def evaluate(
    model: PathLike,
    manifest: PathLike,
    *,
    out: PathLike | None = None,
    site: str | None = None,
    patient: str | None = None,
    config: ConfigSources = None,
    progress: ProgressCallback | None = None,
    **keys: object,
) -> Evaluation:
    """Score a recogniser on a manifest's test rows, or on all rows if none is marked as test.

    Args:
        model: An exported recogniser's folder, a transformers folder or a Hugging Face name.
        manifest: A table of recordings, with their texts.
        out: A new .html file for the error analysis. It names people and holds their speech.
        site: Whose model to score, if the method gives each site its own.
        patient: Whose part scores every row, in a site's own model. Without it, the site's does.
        config: A TOML file or a mapping of config keys, or a list of them. Later ones win.
        progress: A function that is called with each `ProgressEvent`.
        **keys: Any of decoder, language_model, vocabulary, language, device, precision and
            cache_gb. They win over `config`. Without them, an exported model decodes as it did in
            its run.

    Returns:
        The error rates with their intervals, and the greedy ones beside them.

    Raises:
        InputError: The model, the manifest or a setting is wrong.
        RunError: The model failed, for example for want of memory.
    """
    with public_call(progress) as report:
        source = Source.of(model)
        settings = Settings.of(source, config, keys, _KEYS, "evaluating")
        if page := None if out is None else as_path(out, "out"):
            if page.suffix.lower() not in (".html", ".htm"):
                raise InputError(f"{page} is to be a web page. Give a name that ends in .html.")
            check_free(page, "file")
        given = read(as_path(manifest, "manifest"), "asr", speaker_optional=True)

        def say(line: str) -> None:
            report(ProgressEvent("note", line))

        for warning in given.warnings:
            say(f"Warning: {warning}")
        check_cache()
        saved = open_model(source, settings, site, report, patient=patient)
        if other := row_languages.warning(given.rows, saved.backbone.language):
            say(f"Warning: {other}")
        from fcpfl_app.recognition import evaluation  # it imports torch, so after the quick checks

        device, cache_gb = settings.config.device, settings.config.cache_gb
        fields, attempts = evaluation.evaluate(
            in_precision(saved, settings, report), given.rows, device, cache_gb, steps(report), say
        )
        found = Evaluation.model_validate(fields)
        if page:
            from fcpfl_app.report import errors

            subject = errors.Subject(
                last_name(source.name) if saved.trained is None else saved.card.method,
                found.decoder,
                found.lead_metric,
                found.synthetic,
                all_rows=not (found.marked_test or found.stock),
                unscored=len(found.excluded),
            )
            check_free(page, "file")  # scoring can take long
            errors.write(page, attempts, subject)
        return found
