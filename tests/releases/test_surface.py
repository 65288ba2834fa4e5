"""Every command, flag, key and field of a release is still there."""

import pytest
import tomli_w

from tests.cli.in_process import fcpfl
from tests.releases import stored
from tests.releases.checks import assert_still_writes, every_release
from tests.releases.stored import output


@every_release
def test_every_command_takes_its_flags(release):
    """The whole line is parsed before --help is acted on, so nothing is run."""
    assert fcpfl("train", "--help", "--unknown").returncode == 2
    for command, flags in release.surface["commands"].items():
        valued = [f"{flag}=1" for flag, takes_value in flags.items() if takes_value]
        switches = [flag for flag, takes_value in flags.items() if not takes_value]
        # Each switch comes last, where it would be refused if it now wanted a value.
        for last in [[switch] for switch in switches] or [[]]:
            assert f"fcpfl {command}" in output(*command.split(), "--help", *valued, *last)


@every_release
@pytest.mark.parametrize("task", ["asr", "screening"])
def test_every_config_key_takes_its_values(release, task, tmp_path):
    root, config, file = release.root, release.surface["config"], tmp_path / "config.toml"
    manifest = root / ("speech" if task == "asr" else "voices") / "manifest.csv"
    assert fcpfl("check", manifest, "--set", "unknown=1").returncode == 2
    own = {"task": task, "backbone": str(root / "backbone")}
    for turn in range(max(map(len, config[task].values()))):
        chosen = {key: values[turn % len(values)] for key, values in config[task].items()}
        file.write_text(tomli_w.dumps(config["defaults"] | chosen | own))
        output("check", manifest, "--config", file)


@every_release
def test_a_runs_config_file_is_taken_as_config(release):
    root = release.root
    for run, data, task in [("sweep", "speech", "asr"), ("screening", "voices", "screening")]:
        config = ["--config", root / "runs" / run / "config.toml"]
        backbone = ["--set", f"backbone={root / 'backbone'}"]
        (found,) = stored.json_lines("check", root / data / "manifest.csv", *config, *backbone)
        assert (found["task"], found["problems"]) == (task, [])


@every_release
def test_every_key_of_site_toml_is_taken(release):
    site, keys = release.root / "sites/north", release.surface["site.toml"]
    (site / "site.toml").write_text(tomli_w.dumps(keys))
    output("audit", site)
    (site / "site.toml").write_text(tomli_w.dumps(keys | {"unknown": 1}))
    assert fcpfl("audit", site).returncode == 2


@every_release
def test_every_printed_field_is_there(release, tmp_path):
    printed = stored.inspections(release.root, tmp_path) | {
        "transcribe": stored.use(release.root, "transcribe", "runs/fcpfl/model"),
        "predict": stored.use(release.root, "predict", "runs/xgboost/model"),
    }
    for name, fields in release.surface["printed"].items():
        assert not set(fields) - stored.printed_fields(printed[name]), name


@every_release
@pytest.mark.parametrize("name", ["fcpfl", "xgboost"])
def test_a_new_run_writes_every_field_and_column(release, name, study):
    """test_runs.py checks the same of every resumed run."""
    keys = stored.keys_of(release.root / "runs" / name, release.root)
    run = study(keys["manifest"], base=keys)
    assert_still_writes(run.folder, release.surface["written"][f"runs/{name}"])
