import subprocess
import sys

import pytest

from fcpfl_app.speech import hub, memory
from fcpfl_app.speech.stock import PARAKEET
from tests.builders import rows_of, write_manifest
from tests.cli.in_process import fcpfl
from tests.cli.running import flags


@pytest.fixture(autouse=True)
def no_simulation(monkeypatch):
    """A mistake that slipped through would otherwise start Flower in the tests' own process."""
    monkeypatch.setattr(
        "fcpfl_app.launch.launcher.simulation", lambda *_, **__: pytest.fail("the run was started")
    )


def refused(done, out, message):
    errors = [line for line in done.stderr.splitlines() if line.startswith("Error: ")]
    assert (done.returncode, done.stdout, len(errors)) == (2, "", 1), done.stderr
    assert message in errors[0]
    assert "Traceback" not in done.stderr
    assert not out.exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: [row.update(audio="gone.wav") for row in rows[9:]], "m.csv, row 11: "),
        (lambda rows: [row.update(audio="m.csv") for row in rows], "is not readable audio"),
        (lambda rows: [row.pop("text") for row in rows], "no 'text' column"),
        (lambda rows: rows[-1].update(speaker=rows[30]["speaker"]), "is in test here and in train"),
        (lambda rows: [row.update(split="train") for row in rows], "no test rows"),
    ],
)
def test_a_bad_manifest_gets_one_message_and_starts_nothing(
    corpus, quick, tmp_path, change, message
):
    rows, out = rows_of(corpus), tmp_path / "run"
    change(rows)
    manifest = write_manifest(tmp_path / "m.csv", rows)
    refused(fcpfl("train", manifest, "--out", out, *flags(quick)), out, message)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "roundz=2"], "Did you mean 'rounds'?"),
        (["--method", "fedvag"], "Did you mean 'fedavg'?"),
        (["--config", "absent.toml"], "absent.toml does not exist"),
        (["--set", "frozen-layers=3"], "Leave at least one to train"),
        (["--set", "group-by=sexx"], "Did you mean 'sex'?"),
        (["--set", "group-by=speaker"], "group-by cannot be 'speaker'"),
    ],
)
def test_a_bad_option_gets_one_message(corpus, quick, tmp_path, arguments, message):
    out = tmp_path / "run"
    refused(fcpfl("train", corpus, "--out", out, *flags(quick), *arguments), out, message)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"backbone": "bert"}, "bert model, which fcpfl does not support, so choose"),
        ({"backbone": "mms"}, "adapter layers of its own, which fcpfl cannot train, so choose"),
        ({"backbone": "no-head"}, "vocab.json is missing or unreadable, so choose"),
        ({"backbone": "some/name"}, "could not be downloaded (ConnectionError), so check"),
        ({"backbone": "auto"}, "could not be downloaded), so check the connection"),
        ({"backbone": PARAKEET}, "8.0 GB of memory to train and this machine offers 6.0 GB, so"),
        ({"language": "ru"}, "does not know the language 'ru'"),
        ({"language": "zz"}, "'zz' is not a language code, so set"),
        ({"decoder": "beam", "language-model": "cut.arpa"}, "cut.arpa"),
        ({"decoder": "beam", "language-model": "absent.arpa"}, "absent.arpa does not exist"),
        ({"vocabulary": "cut.arpa"}, 'vocabulary has no effect when decoder is "greedy", so'),
    ],
)
def test_a_model_that_cannot_be_used_gets_one_message(
    corpus, quick, tmp_path, monkeypatch, settings, message
):
    def offline(*arguments):
        raise ConnectionError

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(hub, "_cached", lambda name: None)
    monkeypatch.setattr(hub, "_fetch", offline)
    monkeypatch.setattr(memory, "host_bytes", lambda: 16e9 if "auto" in settings.values() else 6e9)
    configs = {
        "bert": '{"model_type": "bert"}',
        "mms": '{"model_type": "wav2vec2", "adapter_attn_dim": 16}',
        "no-head": '{"model_type": "wav2vec2"}',
    }
    for name, config in configs.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "config.json").write_text(config)
        (tmp_path / name / "model.safetensors").touch()
    (tmp_path / "cut.arpa").write_text("\\data\\\nngram 1=3\n\n\\1-grams:\n-1.0\t<s>\n")
    out = tmp_path / "run"
    refused(fcpfl("train", corpus, "--out", out, *flags(quick | settings)), out, message)


def test_a_missing_manifest_is_named(tmp_path):
    out = tmp_path / "run"
    refused(fcpfl("train", tmp_path / "no.csv", "--out", out), out, "no.csv does not exist")


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-c", "from fcpfl_app.cli.main import *; main()"]
    done = subprocess.run([*command, "train", "--help"], capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "flwr", "transformers", "numpy"}
    assert "resume" in done.stdout
