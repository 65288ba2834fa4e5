import re
import tomllib
from pathlib import Path

import pytest

from baselines import METHODS
from fcpfl_app import __version__
from fcpfl_app.base.errors import InputError
from fcpfl_app.config.layers import defaults, parse_setting, pyproject_path, read_layer, resolve
from fcpfl_app.speech.stock import WAV2VEC2


def configured(*settings):
    return resolve([dict(map(parse_setting, settings))], METHODS)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("round=3", "'round' is not a config key. Did you mean 'rounds'"),
        ("local_epochs=3", "Did you mean 'local-epochs'"),
        ("rounds", "Write KEY=VALUE"),
        ("rounds=0", 'rounds is 0, but must be "auto" or a whole number, 1 or more'),
        ("rounds=1.5", "whole number"),
        ("rounds=true", "whole number"),
        ("learning-rate=nan", "above 0"),
        ("fuzzifier=1", "above 1"),
        ("clusters=many", '"auto" or a whole number'),
        ("tuning=ful", "Did you mean 'full'"),
        ("method=fedavgg", "Did you mean 'fedavg'"),
        ("preset=papr", "Did you mean 'paper'"),
        ("features=mfcc+pause_rate", "Did you mean 'pause-rate'"),
        ("features=", "not a known feature"),
        ("augmentation=mask", "Did you mean 'masks'"),
        ("language=German", 'a language code such as "en"'),
        ("sweep=language=en,de", "cannot be swept"),
        ("sweep=backbone=auto,other", "needs their names"),
    ],
)
def test_a_bad_setting_is_refused_with_the_nearest_choice(setting, message):
    with pytest.raises(InputError, match=message):
        configured(setting)


def test_values_need_no_quotes_and_text_stays_text():
    config = configured("clusters=4", "site-fraction=1", "backbone=007", 'tuning="full"')
    assert (config.clusters, config.site_fraction) == (4, 1)
    assert (config.backbone, config.tuning) == ("007", "full")


def test_the_paper_preset_yields_to_explicit_keys():
    config = configured("rounds=3", "preset=paper")
    assert config.backbone == "facebook/data2vec-audio-large-960h"
    assert (config.tuning, config.learning_rate, config.server_share) == ("full", 1e-5, 0.5)
    assert (config.warmup_epochs, config.local_epochs, config.clusters) == (10, 10, 5)
    assert (config.decoder, config.augmentation_names) == ("greedy", ())
    assert (config.batch_seconds, config.layer_drop, config.rounds) == (8.0, 0.1, 3)


def test_a_stored_config_of_format_1_keeps_the_defaults_of_its_time(tmp_path):
    (path := tmp_path / "config.toml").write_text("format = 1\nlora-rank = 4\n")
    config = resolve([read_layer(path)], METHODS)
    assert (config.backbone, config.rounds, config.lora_rank) == (WAV2VEC2, 1, 4)
    assert (config.decoder, config.language_code, config.augmentation_names) == ("greedy", None, ())
    path.write_text(config.to_toml())
    assert read_layer(path)["decoder"] == "greedy"
    assert resolve([read_layer(path)], METHODS) == config
    path.write_text("lora-rank = 4\n")  # a user's own file follows the defaults
    assert resolve([read_layer(path)], METHODS) == configured("lora-rank=4")


@pytest.mark.parametrize(
    ("text", "feature"),
    [
        ("format = 1", "mfcc"),
        ("format = 2", "mfcc"),
        ('format = 2\nplus-features = "timbre"', "timbre"),
        ("seed = 1", "timbre"),
    ],
)
def test_a_config_from_before_timbre_keeps_its_routing(tmp_path, text, feature):
    (path := tmp_path / "config.toml").write_text(text)
    assert resolve([read_layer(path)], METHODS).plus_feature_names == (feature,)


def test_a_saved_screening_config_gives_the_same_keys(tmp_path):
    config = configured("task=screening")
    (path := tmp_path / "config.toml").write_text(config.to_toml())
    assert resolve([read_layer(path)], METHODS).values() == config.values()


def test_a_saved_config_gives_the_same_run(tmp_path):
    config = configured("preset=paper", "clusters=2", "group-by=a\\b")
    (tmp_path / "config.toml").write_text(config.to_toml())
    assert resolve([read_layer(tmp_path / "config.toml")], METHODS) == config


def test_a_threshold_above_a_half_warns():
    assert "no utterance can be in two" in configured("membership-threshold=0.75").warnings[0]
    assert not configured("membership-threshold=0.3").warnings


def test_the_docs_list_every_key_with_its_default():
    page = (Path(__file__).parents[2] / "docs/reference/configuration.md").read_text()
    rows = re.findall(r"^\| `([a-z-]+)` \| `(.*?)` \|", page, re.MULTILINE)
    assert {key: tomllib.loads(f"v = {value}")["v"] for key, value in rows} == defaults()
    assert configured("task=screening").values() | configured().values() == defaults()


def test_the_package_has_the_projects_version():
    assert tomllib.loads(pyproject_path().read_text())["project"]["version"] == __version__


def test_the_paper_preset_of_screening_is_the_full_grid():
    config = configured("preset=paper", "task=screening")
    assert (config.trials, config.test_seeds, config.tuning_repeats) == (100, 10, 3)
    assert (len(config.feature_set_names), config.backbone) == (5, WAV2VEC2)


def test_a_key_of_the_other_task_is_refused():
    with pytest.raises(InputError, match="rounds has no effect when task is 'screening'"):
        configured("task=screening", "rounds=3")
    with pytest.raises(InputError, match="Did you mean 'egemaps'"):
        configured("task=screening", "feature-sets=gemaps")


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
def test_a_resaved_config_file_gives_the_same_keys(tmp_path, encoding, ending):
    text = ending.join(["# für die Studie", "rounds = 3", 'out = "runs/café"', ""])
    (path := tmp_path / "c.toml").write_bytes(text.encode(encoding))
    assert read_layer(path) == {"rounds": 3, "out": "runs/café"}
    path.write_bytes(text.encode("cp1252"))
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read_layer(path)
