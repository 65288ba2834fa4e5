"""What is promised of the API as a whole."""

import inspect
import json
import subprocess
import sys
from pathlib import Path

import fcpfl_app
from tests.builders import rows_of, write_manifest

# In a process of its own, since earlier tests would have made any such change already.
SCRIPT = """
import json, locale, logging, os, random, signal, sys, warnings
import numpy, scipy.stats, soundfile, torch, xgboost, opensmile
import huggingface_hub.utils
from transformers import AutoModelForCTC, Wav2Vec2ForCTC
import transformers

def settings():
    loggers = [logging.getLogger(name) for name in ("", "flwr", "transformers", "huggingface_hub")]
    return {
        **{f"variable {name}": value for name, value in os.environ.items()},
        "folder": os.getcwd(),
        "logging": [(logger.level, list(logger.handlers)) for logger in loggers],
        "bars": (
            transformers.logging.is_progress_bar_enabled(),
            huggingface_hub.utils.are_progress_bars_disabled(),
        ),
        "signals": [signal.getsignal(number) for number in signal.valid_signals()],
        "streams": (sys.stdout, sys.stderr, sys.excepthook, locale.setlocale(locale.LC_ALL)),
        "random": random.getstate(),
        "numpy": (numpy.random.get_state()[1].tolist(), numpy.geterr()),
        "torch's generator": torch.get_rng_state().tolist(),
        "torch's flags": (
            torch.backends.cudnn.allow_tf32,
            torch.is_grad_enabled(),
            torch.get_num_threads(),
            torch.get_default_dtype(),
            torch.are_deterministic_algorithms_enabled(),
        ),
    }

torch.optim.AdamW([torch.zeros(1)])  # torch's first optimiser imports code that sets a variable
before = settings()
from fcpfl_app import RunError, adapt, check, evaluate, load, train
from fcpfl_app.launch import launcher

def no_flower(*_):
    raise RunError

recogniser, classifier, manifest, voices, speech, voice = sys.argv[1:]
check(manifest)
check(voices)
load(recogniser).transcribe(speech)
load(classifier).predict(voice)
evaluate(recogniser + "/backbone", manifest, language_model="none")
adapt(recogniser, manifest, out="adapted", rounds=1)
launcher.simulation = no_flower
try:
    train(manifest, out="run", backbone=recogniser + "/backbone", device="cpu")
except RunError:
    after = settings()
with open("changed.json", "w") as file:
    json.dump([name for name in before | after if before.get(name) != after.get(name)], file)
"""


def test_it_prints_nothing_and_changes_no_setting(plain, screen, corpus, voices, tmp_path):
    rows = [row for row in rows_of(corpus) if row["site"] == "north"]
    classifier = screen(models="xgboost", paradigms="federated", test_seeds=1).folder / "model"
    arguments = [plain.folder / "model", classifier, write_manifest(tmp_path / "m.csv", rows)]
    arguments += [voices, rows[0]["audio"], rows_of(voices)[0]["audio"]]
    # With FORCE_COLOR, rich draws as it would on a terminal.
    environment = {"FORCE_COLOR": "1", "HOME": str(tmp_path), "OMP_NUM_THREADS": "1"}
    environment["PYTHONPATH"] = str(Path(fcpfl_app.__file__).parents[1])
    command = [sys.executable, "-c", SCRIPT, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=environment)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    changed = json.loads((tmp_path / "changed.json").read_text())
    assert not changed, ", ".join(changed)


def test_importing_it_loads_no_model_code():
    script = (
        "import sys, fcpfl_app; print(*sys.modules); from fcpfl_app import *; print(*sys.modules)"
    )
    package, names = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert "numpy" not in package.split()
    assert "fcpfl_app.api" in names.split()
    assert not {"torch", "transformers", "flwr", "rich"} & set(names.split())


def test_every_name_and_argument_is_documented():
    page = (Path(__file__).parents[2] / "docs/reference/python-api.md").read_text()
    assert [name for name in fcpfl_app.__all__ if f"`{name}`" not in page] == []
    public = [getattr(fcpfl_app, name) for name in fcpfl_app.__all__]
    model = fcpfl_app.Model
    for function in [*filter(inspect.isfunction, public), model.transcribe, model.predict]:
        arguments = set(inspect.signature(function).parameters) - {"self"}
        for word in (*arguments, "Returns", "InputError", "RunError"):
            assert f"{word}:" in function.__doc__, function
        assert [name for name in arguments - {"keys"} if f"`{name}`" not in page] == []
