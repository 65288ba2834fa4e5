"""Federated runs. Each one is the Flower app, in processes of its own."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

from baselines import METHODS
from fcpfl_app.api.arguments import (
    ConfigSources,
    PathLike,
    as_key,
    as_layer,
    as_layers,
    as_path,
    as_value,
)
from fcpfl_app.api.boundary import public_call
from fcpfl_app.base.errors import InputError
from fcpfl_app.base.model_folder import MODEL
from fcpfl_app.base.writable import check_cache
from fcpfl_app.config.layers import parse_sweep
from fcpfl_app.config.presets import DEMO, Layer
from fcpfl_app.coordinator import run_folder
from fcpfl_app.corpus.demo import demo_manifest
from fcpfl_app.launch import launcher
from fcpfl_app.launch.events import ProgressCallback, ProgressEvent
from fcpfl_app.launch.request import RunRequest, configure
from fcpfl_app.metrics.results import RecognitionResults, ScreeningResults, load_results

Results = TypeVar("Results", RecognitionResults, ScreeningResults)
_SWEEP_METHODS = {"clusters": "fcpfl,cpfl", "features": "fcpfl,cpfl", "proximal-mu": "fedprox"}
_SWEEP_METHODS |= {"plus-features": "fcpfl-plus"}


@dataclass(frozen=True)
class Run(Generic[Results]):
    """A finished run.

    Attributes:
        folder: The run folder.
        results: The content of its results.json.
    """

    folder: Path
    results: Results = field(repr=False)

    @property
    def model(self) -> Path:
        """The exported model's folder, for `load` and `adapt`."""
        return self.folder / MODEL

    @property
    def report(self) -> Path:
        """The page that describes the run."""
        return self.folder / "report.html"


def train(
    manifest: PathLike | None = None,
    *,
    out: PathLike,
    method: str | None = None,
    config: ConfigSources = None,
    resume: bool = False,
    superlink: PathLike | None = None,
    ray_cluster: str | None = None,
    progress: ProgressCallback | None = None,
    **keys: object,
) -> Run[RecognitionResults]:
    """Train a recogniser, and score it beside the pre-trained model.

    Args:
        manifest: A table of recordings, whose sites are simulated on this machine. With
            `superlink` it holds the coordinator's own recordings, and may be left out.
        out: A new folder for the run.
        method: The method to train. The default is "fcpfl".
        config: A TOML file or a mapping of config keys, or a list of them. Later ones win.
        resume: Carry on from the last checkpoint in `out`, with that run's config.
        superlink: To run on real sites, the federation's folder or a Flower connection's name.
        ray_cluster: To simulate on several machines, the HOST:PORT of a Ray cluster's head.
        progress: A function that is called with each `ProgressEvent`.
        **keys: Config keys, with underscores for hyphens. They win over `config`.

    Returns:
        The run's folder, its exported model and its results.

    Raises:
        InputError: The manifest, its audio, `out` or a setting is wrong.
        RunError: The run failed. Its checkpoints are kept, for `resume`.
    """
    with public_call(progress) as report:
        request = _request("asr", manifest, out, config, resume, superlink, ray_cluster, keys)
        chosen = (
            {}
            if method is None
            else as_layer({"methods": keys.get("methods", ""), "method": method})
        )
        return _run(RecognitionResults, request, report, chosen)


def compare(
    manifest: PathLike | None = None,
    *,
    out: PathLike,
    methods: str | Iterable[str] | None = None,
    config: ConfigSources = None,
    resume: bool = False,
    superlink: PathLike | None = None,
    ray_cluster: str | None = None,
    progress: ProgressCallback | None = None,
    **keys: object,
) -> Run[RecognitionResults]:
    """Train several methods on the same splits, seeds and budget, and compare them.

    Args:
        manifest: A table of recordings, whose sites are simulated on this machine. With
            `superlink` it holds the coordinator's own recordings, and may be left out.
        out: A new folder for the run.
        methods: The methods to train. The default is all but "cpfl", and with real sites it
            leaves out "centralised" too.
        config: A TOML file or a mapping of config keys, or a list of them. Later ones win.
        resume: Carry on from the last checkpoint in `out`, with that run's config.
        superlink: To run on real sites, the federation's folder or a Flower connection's name.
        ray_cluster: To simulate on several machines, the HOST:PORT of a Ray cluster's head.
        progress: A function that is called with each `ProgressEvent`.
        **keys: Config keys, with underscores for hyphens. They win over `config`.

    Returns:
        The run. `results.methods` has each score, and `results.comparisons` the verdicts.

    Raises:
        InputError: The manifest, its audio, `out` or a setting is wrong.
        RunError: The run failed. Its checkpoints are kept, for `resume`.
    """
    with public_call(progress) as report:
        request = _request("asr", manifest, out, config, resume, superlink, ray_cluster, keys)
        # cpfl is not in the paper's table. It is fcpfl with hard clusters, for sweeps.
        skipped = ("cpfl", "centralised") if superlink else ("cpfl",)
        usual = ",".join(name for name in METHODS if name not in skipped)
        return _run(RecognitionResults, request, report, as_layer({"methods": methods}), usual)


def sweep(
    manifest: PathLike | None = None,
    *,
    out: PathLike,
    over: str | Mapping[str, Iterable[object]],
    methods: str | Iterable[str] | None = None,
    config: ConfigSources = None,
    resume: bool = False,
    superlink: PathLike | None = None,
    ray_cluster: str | None = None,
    progress: ProgressCallback | None = None,
    **keys: object,
) -> Run[RecognitionResults]:
    """Train at each value of one config key, and export the model that is best on dev.

    Args:
        manifest: A table of recordings, whose sites are simulated on this machine. With
            `superlink` it holds the coordinator's own recordings, and may be left out.
        out: A new folder for the run.
        over: The key and its values, as in {"clusters": [2, 3]} or "clusters=2,3".
        methods: The methods to train at each value. The default is "fcpfl", with "cpfl" beside it
            over clusters or features, "fedprox" over proximal_mu, and "fcpfl-plus" over
            plus_features.
        config: A TOML file or a mapping of config keys, or a list of them. Later ones win.
        resume: Carry on from the last checkpoint in `out`, with that run's config.
        superlink: To run on real sites, the federation's folder or a Flower connection's name.
        ray_cluster: To simulate on several machines, the HOST:PORT of a Ray cluster's head.
        progress: A function that is called with each `ProgressEvent`.
        **keys: Config keys, with underscores for hyphens. They win over `config`.

    Returns:
        The run. `results` describes the chosen value, and `results.sweep` all the values.

    Raises:
        InputError: The manifest, its audio, `out` or a setting is wrong.
        RunError: The run failed. Its checkpoints are kept, for `resume`.
    """
    with public_call(progress) as report:
        request = _request("asr", manifest, out, config, resume, superlink, ray_cluster, keys)
        text = _sweep_text(over)
        key, _ = parse_sweep(text)
        chosen = as_layer({"sweep": text, "methods": methods})
        return _run(RecognitionResults, request, report, chosen, _SWEEP_METHODS.get(key, ""))


def screen(
    manifest: PathLike | None = None,
    *,
    out: PathLike,
    config: ConfigSources = None,
    resume: bool = False,
    superlink: PathLike | None = None,
    ray_cluster: str | None = None,
    progress: ProgressCallback | None = None,
    **keys: object,
) -> Run[ScreeningResults]:
    """Train classifiers of the manifest's labels, with and without federation, and compare them.

    Args:
        manifest: A table of recordings, whose sites are simulated on this machine. With
            `superlink` it holds the coordinator's own recordings, and may be left out.
        out: A new folder for the run.
        config: A TOML file or a mapping of config keys, or a list of them. Later ones win.
        resume: Carry on from the last checkpoint in `out`, with that run's config.
        superlink: To run on real sites, the federation's folder or a Flower connection's name.
        ray_cluster: To simulate on several machines, the HOST:PORT of a Ray cluster's head.
        progress: A function that is called with each `ProgressEvent`.
        **keys: Config keys, with underscores for hyphens. They win over `config`.

    Returns:
        The run's folder, its exported classifier and its results.

    Raises:
        InputError: The manifest, its audio, `out` or a setting is wrong.
        RunError: The run failed. Its checkpoints are kept, for `resume`.
    """
    with public_call(progress) as report:
        request = _request("screening", manifest, out, config, resume, superlink, ray_cluster, keys)
        return _run(ScreeningResults, request, report, {})


def demo(
    out: Path | None, config: ConfigSources, resume: bool, progress: ProgressCallback
) -> Run[RecognitionResults]:
    """`train` on the synthetic corpus, for `fcpfl demo`. It is not part of the Python API."""
    with public_call(progress) as report:
        if resume and out is None:
            raise InputError("--resume needs the run's folder. Add --out RUN.")
        folder = out or run_folder.unused(Path("runs/demo"))
        request = RunRequest("asr", None, folder, as_layers(config, {}), resume, defaults=DEMO)
        resolved = configure(request, METHODS, report, {})
        check_cache()
        report(ProgressEvent("note", "Preparing the demo corpus (synthetic speech)"))
        report(ProgressEvent("note", f"Its manifest is {demo_manifest()}"))
        launcher.launch(resolved, METHODS, None, report)
        return _finished(RecognitionResults, Path(resolved.out))


def _sweep_text(over: object) -> str:
    if isinstance(over, str):
        return over
    if not isinstance(over, Mapping) or len(over) != 1:
        raise InputError('over takes one key with its values, as in {"clusters": [2, 3]}.')
    ((key, values),) = over.items()
    return f"{as_key(key)}={as_value(values)}"


def _request(
    task: str,
    manifest: PathLike | None,
    out: PathLike,
    config: ConfigSources,
    resume: bool,
    superlink: PathLike | None,
    ray_cluster: str | None,
    keys: Mapping[str, object],
) -> RunRequest:
    if manifest is None and not superlink:
        raise InputError("Give a MANIFEST to simulate its sites, or --superlink for real ones.")
    if keys.get("task") not in (None, task):
        raise InputError(
            f"task is {keys['task']!r}, but the function decides it. Leave it out, and call screen "
            "for screening or train for recognition."
        )
    return RunRequest(
        task=task,
        manifest=None if manifest is None else as_path(manifest, "manifest"),
        out=as_path(out, "out"),
        layers=as_layers(config, keys),
        resume=as_value(resume),
        superlink=os.fspath(as_path(superlink, "superlink")) if superlink else None,
        ray_cluster=str(ray_cluster) if ray_cluster else None,
    )


def _run(
    kind: type[Results],
    request: RunRequest,
    report: ProgressCallback,
    chosen: Layer,
    usual_methods: str = "",
) -> Run[Results]:
    config = configure(request, METHODS, report, chosen, usual_methods)
    launcher.launch(config, METHODS, request.superlink, report, request.ray_cluster)
    return _finished(kind, Path(config.out))


def _finished(kind: type[Results], folder: Path) -> Run[Results]:
    results = load_results(folder)
    assert isinstance(results, kind), "a run's task is that of its config"
    return Run(folder, results)
