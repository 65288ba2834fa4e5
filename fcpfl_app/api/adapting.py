"""Adapting a recogniser on one machine."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from fcpfl_app.api.arguments import ConfigSources, PathLike, as_path
from fcpfl_app.api.boundary import public_call
from fcpfl_app.api.recognisers import USING_KEYS, Settings, Source, open_model
from fcpfl_app.base.model_folder import MODEL
from fcpfl_app.base.writable import check_cache, check_new, check_writable
from fcpfl_app.config.specs import adaptation_spec
from fcpfl_app.corpus.manifest import read
from fcpfl_app.launch.events import ProgressCallback, ProgressEvent
from fcpfl_app.metrics.results import Comparison, Score
from fcpfl_app.metrics.results.common import DataAmount, Frozen
from fcpfl_app.metrics.results.recognition import Decoding, Metric, Stopped

_KEYS = (
    *("rounds", "max-rounds", "local-epochs", "learning-rate", "batch-seconds", "dropout"),
    *("layer-drop", "augmentation", "trim-silence", "seed", "precision", "cache-gb", *USING_KEYS),
)
_STOCK_KEYS = ("tuning", "frozen-layers", "lora-rank")  # an exported model has fixed these


class DevScore(Frozen):
    """The score on the dev rows after one round.

    Attributes:
        round: The round's number, from 1.
        dev_wer: The word error rate.
        dev_cer: The character error rate.
    """

    round: int
    dev_wer: float
    dev_cer: float


class ClusterUsage(Frozen):
    """How the train utterances fell into the model's clusters.

    Attributes:
        members: The number of utterances in each cluster.
        weights: Their summed weights in each cluster.
        stable: How many utterances are in one cluster.
        boundary: How many are in several.
        unused: How many are in none.
    """

    members: tuple[int, ...]
    weights: tuple[float, ...]
    stable: int
    boundary: int
    unused: int


class AdaptationResults(Frozen):
    """The figures in adaptation.json.

    Attributes:
        method: The method that made the model.
        synthetic: Whether any of the speech behind the adapted model is synthetic.
        before: The original model's score on the test rows.
        after: The adapted model's score on the same rows.
        comparison: The paired test of `after` against `before`, in `lead_metric`.
        language: The code of the language that was scored, or None for the model's own letters.
        lead_metric: "cer" for a language that is written without spaces, and otherwise "wer".
        decoder: The decoder behind both scores, which the adapted model keeps.
        best_round: The round whose model was kept.
        stopped: Why training ended: "fixed", "no gain", "limit" or "no dev", as in a run.
        history: The dev score of each round, if `rounds` was "auto" and there were dev rows.
        clusters: How the train utterances fell into the clusters.
        splits: The amount of speech in "train", in "test", and in "dev" if that was used.
        left_out: How many rows were unusable, by reason.
    """

    method: str
    synthetic: bool
    before: Score
    after: Score
    comparison: Comparison
    language: str | None
    lead_metric: Metric
    decoder: Decoding
    best_round: int
    stopped: Stopped
    history: tuple[DevScore, ...]
    clusters: ClusterUsage
    splits: Mapping[str, DataAmount]
    left_out: Mapping[str, int]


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
    config: ConfigSources = None,
    progress: ProgressCallback | None = None,
    **keys: object,
) -> Adaptation:
    """Adapt a recogniser to your own patients, in this process. Nothing is sent.

    Args:
        model: An exported recogniser's folder, a transformers folder or a Hugging Face name.
        manifest: A table of your own recordings.
        out: A folder that does not exist yet. It appears only when the work is done.
        site: Whose model to start from, if the method gives each site its own.
        config: A TOML file or a mapping of config keys, or a list of them. Later ones win.
        progress: A function that is called with each `ProgressEvent`.
        **keys: Any of rounds, max_rounds, local_epochs, learning_rate, batch_seconds, dropout,
            layer_drop, augmentation, trim_silence, seed, precision and cache_gb, and the keys of
            `load`. A stock model also takes tuning, frozen_layers and lora_rank. They win over
            `config`.

    Returns:
        The adapted model's folder, and its scores. It is written even if it scores worse.

    Raises:
        InputError: The model, the manifest, `out` or a setting is wrong.
        RunError: Training failed.
    """
    with public_call(progress) as report:
        source, folder = Source.of(model), as_path(out, "out")
        allowed = _KEYS if source.exported else (*_KEYS, *_STOCK_KEYS)
        settings = Settings.of(source, config, keys, allowed, "adapting this model")
        check_writable(folder.parent, folder)
        check_cache()
        check_new(folder)
        given = read(as_path(manifest, "manifest"), "asr")

        def say(line: str) -> None:
            report(ProgressEvent("note", line))

        if given.encoding_warning:
            say(f"Warning: {given.encoding_warning}")
        saved = open_model(source, settings, site, report, to_train=True)
        spec = adaptation_spec(settings.config, saved.backbone, saved.card.model.tuning)
        from fcpfl_app.recognition import adaptation  # it imports torch, so after the quick checks

        # Not the resolved value, which may be a preset's number of federated rounds.
        wanted = settings.asked.get("rounds", 1 if source.is_format_1 else "auto")
        if wanted == "auto":
            rounds = adaptation.Rounds(settings.config.max_rounds, patience=2)
        else:
            rounds = adaptation.Rounds(wanted)
        results = adaptation.adapt(saved, given.rows, folder, spec, rounds, say)
        return Adaptation(folder.resolve(), AdaptationResults.model_validate(results))
