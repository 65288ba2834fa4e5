"""What each command asks the launcher for."""

import subprocess
import sys
from pathlib import Path

import pytest

from baselines import METHODS
from fcpfl_app.base.errors import InputError
from fcpfl_app.config.layers import defaults, points
from fcpfl_app.launch import launcher
from tests.cli.in_process import fcpfl


@pytest.fixture
def asked(monkeypatch, tmp_path):
    def invoke(command, *options):
        launched = []

        def launch(config, *_):
            launched.append(config)
            raise InputError("far enough")

        monkeypatch.setattr(launcher, "launch", launch)
        done = fcpfl(command, *["m.csv"] * (command != "demo"), "--out", tmp_path, *options)
        assert done.stderr.endswith("Error: far enough\n")
        return launched[0]

    return invoke


def test_compare_takes_the_papers_eleven_with_four_more(asked):
    expected = "pretrained finetuned fedavg weighted fedprox fedlora fltac cbfl cpfl-embs"
    expected += " cpfl-chardiv fcpfl fcpfl-plus local centralised alone"
    assert set(asked("compare").method_names) == set(expected.split())
    assert asked("compare", "--methods", "fedavg, local").method_names == ("fedavg", "local")


def test_resuming_keeps_the_runs_keys_and_methods(asked, tmp_path):
    first = asked("compare", "--methods", "fcpfl,local", "--set", "rounds=4")
    (tmp_path / "config.toml").write_text(first.to_toml())
    assert asked("compare", "--resume").method_names == ("fcpfl", "local")
    added = asked("compare", "--methods", "fedavg", "--resume")
    assert (added.method_names, added.rounds) == (("fcpfl", "local", "fedavg"), 4)
    assert added.main_method(METHODS) == "fcpfl"
    assert asked("train", "--method", "local", "--resume").main_method(METHODS) == "local"


def test_sweeps_choose_the_methods_that_their_key_is_about(asked):
    assert asked("sweep", "--over", "clusters=2,3").method_names == ("fcpfl", "cpfl")
    assert asked("sweep", "--over", "proximal-mu=0,1").method_names == ("fedprox",)
    assert asked("sweep", "--over", "plus-features=mfcc,timbre").method_names == ("fcpfl-plus",)
    each = points(asked("sweep", "--over", "features=each"), METHODS)
    assert [len(config.feature_names or ()) for _, config in each] == [1] * 11 + [0]


def test_only_the_method_option_replaces_the_methods_and_the_command_decides_the_task(asked):
    both = ("--set", "methods=local,fedavg", "--set", "task=screening")
    assert asked("train", *both, "--set", "method=local").method_names == ("local", "fedavg")
    alone = asked("train", *both, "--method", "local")
    assert (alone.method_names, alone.task) == (("local",), "asr")


def test_the_demo_trains_on_its_own_corpus(asked, monkeypatch):
    monkeypatch.setattr("fcpfl_app.api.runs.demo_manifest", lambda: "made.csv")
    config = asked("demo", "--set", "rounds=3")
    assert (config.manifest, config.rounds, config.method_names) == ("", 3, ("fcpfl",))
    assert config.backbone == "facebook/wav2vec2-base-960h"


def test_a_wheel_carries_the_defaults_and_lays_out_the_app(tmp_path):
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target"]
    subprocess.run([*pip, tmp_path, Path(__file__).parents[2]], check=True)
    script = (
        "from pathlib import Path; from fcpfl_app.config import layers as config; "
        "from fcpfl_app.launch import "
        "simulation; simulation.copy_app(Path('app')); print(config.pyproject_path()); "
        "print(config.defaults())"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert (tmp_path / "fcpfl_app/py.typed").is_file()
    assert output.splitlines() == [str(tmp_path / "fcpfl_app/pyproject.toml"), str(defaults())]
    assert (tmp_path / "app/fcpfl_app/report/recognition/page.jinja.md").is_file()
    assert {path.name for path in (tmp_path / "app").iterdir()} == {
        "baselines",
        "fcpfl_app",
        "pyproject.toml",
    }
