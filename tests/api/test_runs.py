import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

from fcpfl_app import InputError, RunError, compare, load, screen, sweep, train
from fcpfl_app.coordinator.progress import Progress
from fcpfl_app.launch import launcher
from tests.builders import rows_of, write_manifest
from tests.checks import distance
from tests.cli.in_process import fcpfl
from tests.cli.running import flags
from tests.conftest import Finished
from tests.launch import without_flower


@pytest.fixture(autouse=True)
def no_flower(monkeypatch):
    monkeypatch.setattr(launcher, "simulation", without_flower.simulation)


@pytest.fixture
def configured(monkeypatch, tmp_path):
    """The config that a call would run."""
    configs = []

    def launch(config, *_):
        configs.append(config)
        raise InputError("far enough")

    def call(function, **keys):
        with pytest.raises(InputError, match="far enough"):
            function("m.csv", out=tmp_path / "run", **keys)
        return configs[-1]

    monkeypatch.setattr(launcher, "launch", launch)
    return call


def test_a_run_from_a_thread_equals_the_apps_own_and_the_command_prints_it(
    corpus, quick, plain, tmp_path
):
    keys, events = {key.replace("-", "_"): value for key, value in quick.items()}, []
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(train, corpus, out=tmp_path, progress=events.append, **keys).result()
    assert distance(Finished(run.folder, None).models(), plain.models()) == 0
    assert run.results.methods["fcpfl"].wer == plain.results["methods"]["fcpfl"]["wer"]
    assert run.report.is_file()
    assert list(map(str, events))[1:] == Finished(tmp_path, None).lines

    done = fcpfl("train", corpus, "--out", tmp_path, "--resume")
    assert (done.returncode, done.stderr.splitlines()[0]) == (0, str(events[0]))
    for site, score in run.results.methods["fcpfl"].sites.items():
        (line,) = [line for line in done.stdout.splitlines() if line.split()[:1] == [site]]
        assert f"{score.wer:.3f}" in line


def test_screening_gives_its_own_results_and_a_classifier(voices, tmp_path):
    keys = {"feature_sets": ["rhythm"], "models": ["mlp"], "paradigms": ["federated"]}
    run = screen(voices, out=tmp_path, trials=0, test_seeds=1, **keys)
    stored = json.loads((tmp_path / "results.json").read_text())
    assert (run.results.task, run.results.config) == ("screening", stored["config"])
    assert (stored["config"]["models"], load(run.model).task) == ("mlp", "screening")


def test_natural_values_mean_what_their_text_does(configured, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net").mkdir()
    config = configured(
        compare,
        methods=np.array(["local", "fedavg"]),
        backbone=(tmp_path / "net").relative_to(tmp_path),
        group_by={"sex", "age:10"},
        features=("mfcc", "pause-rate"),
        batch_seconds=4,
        rounds=np.int64(3),
        dropout=np.float32(0.25),
        trim_silence=np.False_,
        seed=None,
    )
    assert (config.method_names, config.backbone) == (("local", "fedavg"), str(tmp_path / "net"))
    assert (config.group_by, config.feature_names) == ("age:10,sex", ("mfcc", "pause-rate"))
    assert (config.batch_seconds, config.rounds, config.dropout) == (4.0, 3, 0.25)
    assert (config.trim_silence, config.seed) == (False, 0)
    assert configured(sweep, over={"lora_rank": np.arange(2, 4)}).sweep == "lora-rank=2,3"
    over = {"features": [["mfcc", "pause-rate"], "auto"]}
    assert configured(sweep, over=over).sweep == "features=mfcc+pause-rate,auto"


def test_keywords_win_over_config_and_method_alone_is_trained(configured, tmp_path):
    (file := tmp_path / "a.toml").write_text('rounds = 2\nseed = 2\nmethods = "local,fedavg"')
    config = configured(train, config=[file, {"local-epochs": 3, "seed": 3}], local_epochs=4)
    assert (config.rounds, config.seed, config.local_epochs) == (2, 3, 4)
    assert config.method_names == ("local", "fedavg")
    assert configured(train, config=str(file), method="weighted").method_names == ("weighted",)


@pytest.mark.parametrize(
    ("function", "keys", "message"),
    [
        (train, {"local_epoch": 2}, "Did you mean 'local_epochs'"),
        (train, {"rounds": [1, 2]}, "or a whole number"),
        (train, {"learning_rate": object()}, "above 0"),
        (train, {"task": "screening"}, "call screen"),
        (train, {"out": None}, "out is of type NoneType, but must be a path"),
        (train, {"out": ""}, "out is empty"),
        (train, {"manifest": None}, "Give a MANIFEST"),
        (train, {"manifest": [{"audio": "a.wav"}]}, "manifest is of type list"),
        (train, {"progress": True}, "must be a function"),
        (train, {"resume": "no"}, "true or false"),
        (screen, {"rounds": 3}, "no effect when task is 'screening'"),
        (sweep, {"over": {"rounds": [1, 2], "seed": [1, 2]}}, "one key"),
        (sweep, {"over": {"rounds": 2}}, "two values or more"),
    ],
)
def test_a_mistake_is_an_input_error_and_leaves_nothing(tmp_path, function, keys, message):
    with pytest.raises(InputError, match=message):
        function(**{"manifest": "m.csv", "out": tmp_path / "run", **keys})
    assert not list(tmp_path.iterdir())


def test_a_failed_run_is_a_run_error_and_exits_with_1(corpus, quick, tmp_path):
    done = fcpfl("train", corpus, "--out", tmp_path, *flags(quick | {"learning-rate": 1e30}))
    assert (done.returncode, done.stdout) == (1, "")
    assert "Error: Training diverged" in done.stderr


@pytest.mark.parametrize("error", [KeyError("k"), MemoryError(), OSError(28, "No space", "f")])
def test_any_other_failure_is_a_run_error_with_its_cause(monkeypatch, tmp_path, error):
    def launch(*_):
        raise error

    monkeypatch.setattr(launcher, "launch", launch)
    with pytest.raises(RunError) as raised:
        train("m.csv", out=tmp_path)
    assert raised.value.__cause__ is error


@pytest.mark.parametrize("error", [ValueError("mine"), KeyboardInterrupt()])
def test_the_callbacks_own_error_stops_the_run(corpus, quick, tmp_path, monkeypatch, error):
    stopped, events = [], []

    @contextmanager
    def endless(config, workers, cluster):
        Progress(tmp_path).update(activity="Training", ends_at=0.0)
        try:
            yield lambda: None
        finally:
            stopped.append(True)

    def progress(event):
        events.append(event)
        if event.kind == "step":
            raise error

    monkeypatch.setattr(launcher, "simulation", endless)
    with pytest.raises(type(error)) as raised:
        train(corpus, out=tmp_path, config=quick, progress=progress)
    assert (raised.value, stopped) == (error, [True])
    assert (events[1].text, events[1].seconds_left) == ("Training", 0)


def test_a_guessed_encoding_is_shown_before_the_run_starts(corpus, quick, tmp_path):
    def stop_at_a_warning(event):
        if str(event).startswith("Warning"):
            raise LookupError(str(event))

    rows = [{**row, "speaker": f"Müller {row['speaker']}"} for row in rows_of(corpus)]
    manifest = write_manifest(tmp_path / "m.csv", rows)
    manifest.write_bytes(manifest.read_text().encode("cp1252"))
    with pytest.raises(LookupError, match=r"m.csv is not UTF-8.* Row 2 reads 'Müller"):
        train(manifest, out=tmp_path / "run", config=quick, progress=stop_at_a_warning)
