"""Adapting an exported model on one machine."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from baselines import METHODS
from fcpfl_app.api.arguments import ConfigSources, PathLike, as_layer, as_path, sources
from fcpfl_app.api.boundary import public_call
from fcpfl_app.base.errors import InputError
from fcpfl_app.base.model_folder import MODEL
from fcpfl_app.base.writable import check_cache, check_writable
from fcpfl_app.config.layers import resolve
from fcpfl_app.config.specs import adaptation_spec
from fcpfl_app.launch.events import ProgressCallback, ProgressEvent
from fcpfl_app.metrics.results import Comparison, Score
from fcpfl_app.metrics.results.common import DataAmount, Frozen
from fcpfl_app.recognition.export import read_card
from fcpfl_app.speech import families

# The exported model fixes the rest.
_KEYS = (
    "local-epochs",
    "learning-rate",
    "batch-seconds",
    "dropout",
    "layer-drop",
    "trim-silence",
    "seed",
    "device",
    "precision",
    "cache-gb",
)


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
        comparison: The paired test of `after` against `before`.
        clusters: How the train utterances fell into the clusters.
        splits: The amount of speech in "train" and in "test".
        left_out: How many rows were unusable, by reason.
    """

    method: str
    synthetic: bool
    before: Score
    after: Score
    comparison: Comparison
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
    """Adapt an exported recogniser to your own patients, in this process. Nothing is sent.

    Args:
        model: The folder of an exported recogniser.
        manifest: A table of your own recordings.
        out: A folder that does not exist yet. It appears only when the work is done.
        site: Whose model to start from, if the method gives each site its own.
        config: A TOML file or a mapping of config keys, or a list of them. Later ones win.
        progress: A function that is called with each `ProgressEvent`.
        **keys: Any of local_epochs, learning_rate, batch_seconds, dropout, layer_drop,
            trim_silence, seed, device, precision and cache_gb. They win over `config`.

    Returns:
        The adapted model's folder, and its scores. It is written even if it scores worse.

    Raises:
        InputError: The model, the manifest, `out` or a setting is wrong.
        RunError: Training failed.
    """
    with public_call(progress) as report:
        original, folder = as_path(model, "model"), as_path(out, "out")
        layers = []
        for source in (*sources(config), keys):
            layers.append(as_layer(source))
            # A file may be a whole run's config.
            idle = [key for key in layers[-1] if key not in _KEYS and isinstance(source, Mapping)]
            if idle:
                raise InputError(
                    f"{idle[0]} has no effect on adapting. The keys are {', '.join(_KEYS)}."
                )
        resolved, tuning = resolve(layers, METHODS), read_card(original).model.tuning
        spec = adaptation_spec(resolved, families.exported_with(original), tuning)
        check_writable(folder.parent, folder)
        check_cache()
        from fcpfl_app.recognition import adaptation  # it imports torch, so after the quick checks

        results = adaptation.adapt(
            original,
            as_path(manifest, "manifest"),
            folder,
            spec,
            site,
            lambda line: report(ProgressEvent("note", line)),
        )
        return Adaptation(folder.resolve(), AdaptationResults.model_validate(results))
