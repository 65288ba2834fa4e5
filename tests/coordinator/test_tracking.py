import os
import re
import socket

import pytest

from fcpfl_app import InputError
from fcpfl_app.base import extras
from fcpfl_app.coordinator import tracking

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"


def scalars(folder):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(str(folder)).Reload()
    return {
        tag: [(event.step, event.value) for event in events.Scalars(tag)]
        for tag in events.Tags()["scalars"]
    }


def curve(run, key):
    history = run.results["methods"]["fcpfl"]["history"]
    return [(e["round"], pytest.approx(e[key])) for e in history if e[key] is not None]


def test_it_is_off_by_default(plain):
    assert not (plain.folder / "tracking").exists()


def test_both_libraries_get_the_curves_settings_and_results(study, tmp_path, monkeypatch):
    run = study(out=tmp_path / "é run #1", tracking="tensorboard", rounds=1)
    found, wer = scalars(run.folder / "tracking/start-1"), run.results["methods"]["fcpfl"]["wer"]
    assert found["fcpfl/dev_wer"] == curve(run, "dev_wer") != []
    assert found["fcpfl/loss"] == curve(run, "loss") != []
    assert found["fcpfl/test_wer"] == [(0, pytest.approx(wer))]

    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path / 'other.db'}")
    run = study(out=run.folder, resume=True, tracking="mlflow", rounds=2)
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{run.folder}/tracking/mlflow.db")
    (logged,) = client.search_runs([client.get_experiment_by_name("fcpfl").experiment_id])
    history = client.get_metric_history(logged.info.run_id, "fcpfl/dev_wer")
    assert sorted((point.step, point.value) for point in history) == curve(run, "dev_wer")
    assert logged.data.metrics["fcpfl/test_wer"] == run.results["methods"]["fcpfl"]["wer"]
    assert (logged.data.params["lora-rank"], logged.info.status) == ("4", "FINISHED")
    assert not (tmp_path / "other.db").exists()
    assert str(tmp_path.parent) not in str(logged.data)
    for path in (run.folder / "tracking").rglob("*.*"):
        assert not re.search(rb"secret(person|file)|north|DECADE", path.read_bytes())


def test_screening_logs_its_scores(screen):
    run = screen(tracking="tensorboard", test_seeds=1, models="mlp", paradigms="federated")
    found, (row,) = scalars(run.folder / "tracking/start-1"), run.results["overall"]
    assert found["federated/mlp/egemaps/test_macro_f1"] == [(0, pytest.approx(row["macro_f1"]))]


def test_a_library_that_fails_later_does_not_stop_the_run(study, monkeypatch):
    def fail(*arguments):
        raise ConnectionError("gone")

    monkeypatch.setattr(tracking._TensorBoard, "log", fail)
    run = study(tracking="tensorboard", method="finetuned")
    assert sum("tracking has stopped" in line for line in run.lines) == 1
    assert run.results["exported"] == "finetuned"


def test_mistakes_are_named_before_any_training(study, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with socket.socket() as own:  # it is ours, and takes no connection
        own.bind(("127.0.0.1", 0))
        server = f"http://127.0.0.1:{own.getsockname()[1]}"
        for keys, message in [
            ({"tracking": "mlflow", "tracking_server": server}, "cannot start in http"),
            ({"tracking_server": server}, "is for MLflow"),
            ({"tracking_server": server.replace("//", "//me:pw@")}, "without a password"),
        ]:
            with pytest.raises(InputError, match=message):
                study(**keys)
    monkeypatch.setattr(extras, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=re.escape("pip install '.[tensorboard]'")):
        study(tracking="tensorboard")
