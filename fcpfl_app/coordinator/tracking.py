"""Settings, curves and results for TensorBoard or MLflow: only totals, and no site's own score."""

import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Protocol

from fcpfl_app.base import extras
from fcpfl_app.base.errors import InputError
from fcpfl_app.config.keys import Config
from fcpfl_app.coordinator.run_folder import TRACKING
from fcpfl_app.metrics.results import RecognitionResults, ScreeningResults
from fcpfl_app.metrics.results.common import ConfigValue, Interval
from fcpfl_app.report.recognition.lead import LEADS
from fcpfl_app.report.screening.finding import lead_key
from fcpfl_app.report.shared_tables import settings

Numbers = Mapping[str, float]
Settings = Mapping[str, ConfigValue]


class _Library(Protocol):
    def log(self, numbers: Numbers, step: int) -> None: ...

    def close(self, config: Settings, results: Numbers | None) -> None:
        """A run that failed has no results."""


class _TensorBoard:
    def __init__(self, folder: Path) -> None:
        from torch.utils.tensorboard import SummaryWriter

        earlier = len(list(folder.glob("start-*")))
        self._writer = SummaryWriter(str(folder / f"start-{earlier + 1}"))

    def log(self, numbers: Numbers, step: int) -> None:
        for name, value in numbers.items():
            self._writer.add_scalar(name, value, step)
        self._writer.flush()

    def close(self, config: Settings, results: Numbers | None) -> None:
        self._writer.add_hparams(dict(config), dict(results or {}), run_name=".")
        self._writer.close()


class _MLflow:
    def __init__(self, folder: Path, server: str, name: str) -> None:
        os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"  # it is read when MLflow is imported
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")  # or it waits for minutes
        from mlflow import MlflowClient

        folder.mkdir(exist_ok=True)
        # Always named, since MLFLOW_TRACKING_URI may be left over from other work.
        place = server or f"sqlite:///{folder / 'mlflow.db'}"
        self._client = MlflowClient(place, place)
        known = self._client.get_experiment_by_name("fcpfl")
        files = None if server else (folder / "artifacts").as_uri()
        experiment = (
            known.experiment_id if known else self._client.create_experiment("fcpfl", files)
        )
        self._run = self._client.create_run(experiment, run_name=name).info.run_id

    def log(self, numbers: Numbers, step: int) -> None:
        from mlflow.entities import Metric

        now = round(1000 * time.time())
        metrics = [Metric(name, value, now, step) for name, value in numbers.items()]
        self._client.log_batch(self._run, metrics)

    def close(self, config: Settings, results: Numbers | None) -> None:
        from mlflow.entities import Param

        self._client.log_batch(self._run, params=[Param(k, str(v)) for k, v in config.items()])
        self.log(results or {}, 0)
        self._client.set_terminated(self._run, "FAILED" if results is None else "FINISHED")


def check(config: Config) -> None:
    if config.tracking_server and config.tracking != "mlflow":
        raise InputError('tracking-server is for MLflow. Set tracking = "mlflow", or leave it out.')
    is_local = config.tracking == "mlflow" and not config.tracking_server
    if is_local and re.search(r"[?%]", str(Path(config.out).resolve())):
        raise InputError("MLflow cannot write in a path that holds ? or %. Choose another --out.")
    if config.tracking != "none":
        extras.require(config.tracking, f'tracking = "{config.tracking}"')


class Tracker:
    """Each start of a run is logged whole, with the rounds that earlier ones trained."""

    def __init__(self) -> None:
        self._library: _Library | None = None
        self._logged: set[tuple[str, int]] = set()
        self._warn: Callable[[str], None] = print

    def start(self, config: Config, warn: Callable[[str], None]) -> None:
        check(config)
        self._config, self._warn, run = config, warn, Path(config.out)
        try:
            if config.tracking == "tensorboard":
                self._library = _TensorBoard(run / TRACKING)
            elif config.tracking == "mlflow":
                self._library = _MLflow(run / TRACKING, config.tracking_server, run.name)
        except Exception as error:  # these libraries raise errors of many kinds
            raise InputError(
                f"Tracking cannot start in {config.tracking_server or run / TRACKING} "
                f'({_cause(error)}). Correct that, or set tracking = "none".'
            ) from error

    def round(self, title: str, number: int, numbers: Mapping[str, float | None]) -> None:
        if (title, number) not in self._logged:
            self._logged.add((title, number))
            self._attempt(lambda library: library.log(_named(title, numbers), number))

    def close(self, results: RecognitionResults | ScreeningResults | None) -> None:
        if self._library:
            scores = None if results is None else _results(results)
            config = settings(results.config if results else self._config.values())
            self._attempt(lambda library: library.close(config, scores))

    def _attempt(self, work: Callable[[_Library], None]) -> None:
        """A server that goes away must not cost hours of training."""
        try:
            if self._library:
                work(self._library)
        except Exception as error:
            self._library = None
            self._warn(
                f"Warning: tracking has stopped ({_cause(error)}). The run goes on. Resume it "
                "afterwards to log everything."
            )


def _cause(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error)[:300]}"


def _named(title: str, numbers: Mapping[str, float | None]) -> dict[str, float]:
    """MLflow takes few signs in a name."""
    plain = re.sub(r"[^\w/-]+", "_", title).strip("_")
    return {f"{plain}/{name}": value for name, value in numbers.items() if value is not None}


def _scores(
    results: RecognitionResults | ScreeningResults,
) -> Iterator[tuple[str, str, float | None, Interval | None]]:
    if isinstance(results, RecognitionResults):
        for name, method in results.methods.items():
            for metric, lead in LEADS.items():
                interval = lead.answering(results.lead_question).interval(method)
                yield name, metric, lead.of(method), interval
        for place, point in enumerate(results.sweep.points if results.sweep else (), 1):
            for name, score in point.methods.items():
                yield f"point {place} {name}", "wer", score.wer, None
        return
    for row in results.overall:
        yield f"{row.paradigm}/{row.model}/{row.features}", lead_key(results), row.value, row.ci95
    for name, baseline in results.baselines_overall.items():
        yield f"baseline/{name}", lead_key(results), baseline.value, baseline.ci95


def _results(results: RecognitionResults | ScreeningResults) -> dict[str, float]:
    found: dict[str, float] = {}
    for title, metric, value, interval in _scores(results):
        low, high = interval or (None, None)
        ends = {"": value, "_low": low, "_high": high}
        found |= _named(title, {f"test_{metric}{end}": number for end, number in ends.items()})
    return found
