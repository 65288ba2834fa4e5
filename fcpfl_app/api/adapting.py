"""Adapting a recogniser on one machine."""

from dataclasses import dataclass
from pathlib import Path

from fcpfl_app.api.arguments import ConfigSources, PathLike, as_path
from fcpfl_app.api.boundary import public_call
from fcpfl_app.api.recognisers import USING_KEYS, Settings, Source, open_model
from fcpfl_app.base.errors import InputError
from fcpfl_app.base.model_folder import MODEL
from fcpfl_app.base.writable import check_cache, check_new, check_writable
from fcpfl_app.config.specs import adaptation_spec, decoder_spec
from fcpfl_app.corpus import row_languages
from fcpfl_app.corpus.manifest import read
from fcpfl_app.launch.events import ProgressCallback, ProgressEvent
from fcpfl_app.metrics.results.adaptation import AdaptationResults
from fcpfl_app.recognition.patient.held_back import is_one_patient
from fcpfl_app.recognition.saved import SavedModel
from fcpfl_app.speech.backbone import CtcBackbone
from fcpfl_app.speech.decoder_spec import DecoderSpec

_KEYS = (
    *("rounds", "max-rounds", "local-epochs", "learning-rate", "batch-seconds", "dropout"),
    *("layer-drop", "augmentation", "trim-silence", "seed", "fill-gpu", "cache-gb", *USING_KEYS),
)
_STOCK_KEYS = ("tuning", "frozen-layers", "lora-rank")  # an exported model has fixed these


@dataclass(frozen=True)
class Adaptation:
    """A finished adaptation.

    Attributes:
        folder: The folder that holds the model and adaptation.json.
        results: The scores before and after adapting.
    """

    folder: Path
    results: AdaptationResults

    @property
    def model(self) -> Path:
        """The adapted model's folder, for `load`."""
        return self.folder / MODEL


def adapt(
    model: PathLike,
    manifest: PathLike,
    *,
    out: PathLike,
    site: str | None = None,
    learn_phrases: bool = False,
    curve: bool = True,
    config: ConfigSources = None,
    progress: ProgressCallback | None = None,
    **keys: object,
) -> Adaptation:
    """Adapt a recogniser to one patient or to several, in this process. Nothing is sent.

    Args:
        model: An exported recogniser's folder, a transformers folder or a Hugging Face name.
        manifest: A table of your own recordings. One patient needs 20, and no speaker column.
        out: A folder that does not exist yet. It appears only when the work is done.
        site: Whose model to start from, if the method gives each site its own.
        learn_phrases: For one patient, let the decoder favour the texts of the training rows.
        curve: For one patient, also train on fewer rows, to see whether more would help.
        config: A TOML file or a mapping of config keys, or a list of them. Later ones win.
        progress: A function that is called with each `ProgressEvent`.
        **keys: Any of rounds, max_rounds, local_epochs, learning_rate, batch_seconds, dropout,
            layer_drop, augmentation, trim_silence, seed, precision and cache_gb, and the keys of
            `load`. A stock model also takes tuning, frozen_layers and lora_rank. They win over
            `config`.

    Returns:
        The adapted model's folder, and its scores. For one patient, it holds the starting model
        if adapting did not help. For several, the adapted model is written even if it is worse.

    Raises:
        InputError: The model, the manifest, `out` or a setting is wrong.
        RunError: Training failed.
    """
    with public_call(progress) as report:
        source, folder = Source.of(model), as_path(out, "out")
        allowed = _KEYS if source.exported else (*_KEYS, *_STOCK_KEYS)
        settings = Settings.of(source, config, keys, allowed, "adapting this model")
        if settings.config.dp_epsilon:
            raise InputError("adapt trains without noise. Take dp-epsilon out of the config file.")
        check_writable(folder.parent, folder)
        check_cache()
        check_new(folder)
        given = read(as_path(manifest, "manifest"), "asr", speaker_optional=True)
        one_patient = is_one_patient(given.rows)
        if learn_phrases and not one_patient:
            raise InputError(
                f"{manifest} has several speakers, and phrases are learnt for one patient. "
                "Give only that patient's rows, or list the phrases in a vocabulary."
            )

        def say(line: str) -> None:
            report(ProgressEvent("note", line))

        for warning in given.warnings:
            say(f"Warning: {warning}")
        saved = open_model(source, settings, site, report, to_train=True)
        if other := row_languages.warning(given.rows, saved.backbone.language):
            say(f"Warning: {other}")
        for_phrases = _beam_search(saved, settings) if learn_phrases else None
        spec = adaptation_spec(settings.config, saved.backbone, saved.card.model.tuning)
        # They import torch, so after the quick checks.
        from fcpfl_app.recognition import adaptation
        from fcpfl_app.recognition.local_rounds import PATIENCE, Rounds
        from fcpfl_app.recognition.patient import adaptation as patient

        # Not the resolved value, which may be a preset's number of federated rounds.
        as_released = source.is_format_1 and not one_patient
        wanted = settings.asked.get("rounds", 1 if as_released else "auto")
        most = settings.config.max_rounds
        rounds = Rounds(most, PATIENCE) if wanted == "auto" else Rounds(wanted)
        if one_patient:
            extras = patient.Extras(for_phrases, curve)
            results = patient.adapt(saved, given.rows, folder, spec, rounds, extras, say)
        else:
            results = adaptation.adapt(saved, given.rows, folder, spec, rounds, say)
        return Adaptation(folder.resolve(), AdaptationResults.model_validate(results))


def _beam_search(model: SavedModel, settings: Settings) -> DecoderSpec:
    """The decoder that learnt phrases can join: the model's own, unless that is greedy."""
    if not isinstance(model.backbone, CtcBackbone):
        raise InputError(
            "Whisper decodes in its own way, and cannot learn phrases. Choose a CTC model, or "
            "adapt without them."
        )
    if settings.asked.get("decoder") == "greedy":
        raise InputError(
            'Learning phrases needs beam search. Set decoder to "beam", or leave it out.'
        )
    if model.card.decoder.kind == "beam":
        return model.card.decoder
    return decoder_spec(settings.config.model_copy(update={"decoder": "beam"}), model.backbone)
