import gc
import json
import os
import tarfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from markupsafe import Markup
from safetensors.numpy import load_file

from fcpfl_app.launch.environment import SWITCHES

os.environ.update({name: value for name, value in SWITCHES.items() if name.startswith("FLWR")})
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FCPFL_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(autouse=True)
def tones_are_a_voice(request, monkeypatch):
    """Silero hears no voice in most tones, so loudness stands in for it."""

    def loud(wave):
        frames = np.pad(wave, (0, -len(wave) % pauses.FRAME)).reshape(-1, pauses.FRAME)
        return (frames.std(axis=1) > 0.05).astype(float)

    if not request.node.get_closest_marker("silero"):
        from fcpfl_app.recognition import pauses

        monkeypatch.setattr(pauses, "speech_probabilities", loud)


@pytest.fixture(scope="session")
def real_data():
    if not (folder := os.environ.get("FCPFL_TEST_DATA")):
        pytest.skip("needs real speech: set FCPFL_TEST_DATA (docs/reference/development.md)")
    return Path(folder)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A backbone that has learnt the tones, so that on the corpus's accent it is half right.

    A random model writes nothing, and would make any comparison of error counts pass. This one is
    stored, since training it anew gives another model under each release of torch.
    """
    folder = tmp_path_factory.mktemp("tiny")
    with tarfile.open(Path(__file__).parent / "releases/96ebc13/stored.tar.xz") as archive:
        files = [member for member in archive if member.name.startswith("backbone/")]
        archive.extractall(folder, files, filter="data")
    return folder / "backbone"


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    from tests.builders import tone_corpus

    return tone_corpus(tmp_path_factory.mktemp("corpus"))


@pytest.fixture(scope="session")
def quick(tiny):
    return {
        "backbone": str(tiny),
        "device": "cpu",
        "precision": "fp32",
        "half-updates": False,  # so that results can be held to the equations
        "warmup-epochs": 2,
        "rounds": 2,
        "decoder": "greedy",
        "augmentation": "none",
        "learning-rate": 0.01,
        "dropout": 0.02,
        "layer-drop": 0.0,
        "batch-seconds": 4.0,
        "lora-rank": 4,
        "clusters": 3,
        "features": "energy-mean+pause-rate",
    }


@dataclass
class Finished:
    folder: Path
    grid: object

    @property
    def results(self):
        return json.loads((self.folder / "results.json").read_text())

    @property
    def lines(self):
        return json.loads((self.folder / "progress.json").read_text())["lines"]

    def models(self, method=None):
        folder = self.folder / "model"
        if method:
            (folder,) = (self.folder / "checkpoints" / method / "repeat-1").glob("round-*")
        return [load_file(path) for path in sorted(folder.glob("model-*.safetensors"))]


@pytest.fixture(scope="session")
def study(corpus, quick, tmp_path_factory):
    """Runs the app in this process. Keywords are config keys, with underscores."""
    from baselines import METHODS
    from fcpfl_app.coordinator.run import run
    from fcpfl_app.coordinator.run_folder import resolve
    from fcpfl_app.report import chart
    from tests.grid import LocalGrid

    gc.freeze()  # or each release of a backbone would walk all of torch and transformers

    def start(
        manifest=corpus, out=None, grid=None, catalogue=METHODS, base=quick, drawn=False, **keys
    ):
        out = out or tmp_path_factory.mktemp("run")
        keys = {key.replace("_", "-"): value for key, value in keys.items()}
        config = resolve([base, {"manifest": str(manifest), "out": str(out), **keys}], catalogue)
        grid = grid or LocalGrid.simulating(manifest)
        with pytest.MonkeyPatch.context() as patch:
            if not drawn:  # charts would take a good part of a tiny run's time
                patch.setattr(chart, "render", lambda draw: chart.Chart(Markup(), b""))
            patch.setattr(os, "fsync", lambda file: None)  # no test cuts the power
            patch.setattr(gc, "collect", lambda: 0)  # a tiny backbone holds no memory to speak of
            run(grid, config, catalogue)
        return Finished(out, grid)

    return start


@pytest.fixture(scope="session")
def plain(study):
    return study(drawn=True)


@pytest.fixture(scope="session")
def voices(tmp_path_factory):
    from tests.screening.builders import voice_corpus

    return voice_corpus(tmp_path_factory.mktemp("voices"))


@pytest.fixture(scope="session")
def screen(study, voices):
    base = {"task": "screening", "feature-sets": "egemaps", "trials": 0, "test-seeds": 2}
    base |= {"models": "xgboost,mlp", "folds": 2, "leave-one-site-out": False}
    return lambda manifest=voices, **keys: study(manifest, base=base, **keys)


@pytest.fixture(scope="session")
def sentence_model(tmp_path_factory):
    from tests.screening.builders import tiny_sentence_model

    return tiny_sentence_model(tmp_path_factory.mktemp("sentences"))


@pytest.fixture(scope="session")
def tiny_models(tiny, tmp_path_factory):
    """A folder for each family."""
    from tests.speech.tiny_parakeet import tiny_parakeet
    from tests.speech.tiny_whisper import tiny_whisper

    return {
        "wav2vec2": tiny,
        "parakeet": tiny_parakeet(tmp_path_factory.mktemp("parakeet")),
        "whisper": tiny_whisper(tmp_path_factory.mktemp("whisper")),
    }
