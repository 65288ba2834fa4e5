import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile
import soxr
import torch
from safetensors.numpy import load_file, save_file

from fcpfl_app import InputError, adapt, load
from tests.builders import RATE, rows_of, silence, sing, write_manifest
from tests.screening.builders import PITCH, buzz

SUNG = sing("AB CD EA", np.random.default_rng(0))


@pytest.fixture(scope="module")
def recogniser(plain):
    return load(str(plain.folder / "model"), device="cpu")


@pytest.fixture(scope="module")
def classifier(screen):
    return load(screen(models="xgboost", paradigms="federated", test_seeds=1).folder / "model")


@pytest.mark.parametrize(
    ("rate", "subtype", "dtype", "channels"),
    [
        (16_000, "PCM_16", "int16", 1),
        (8_000, "PCM_16", "float64", 1),
        (44_100, "PCM_24", "int32", 2),
        (48_000, "FLOAT", "float32", 3),
    ],
)
def test_samples_give_what_their_file_gives(recogniser, tmp_path, rate, subtype, dtype, channels):
    wave = soxr.resample(SUNG, RATE, rate)[:, None] * np.linspace(1, 0.5, channels)
    soundfile.write(path := tmp_path / "a.wav", wave, rate, subtype)
    samples, expected = soundfile.read(path, dtype=dtype)[0], recogniser.transcribe(path)
    assert expected.text
    for form in (samples, samples.T, torch.tensor(samples)):
        assert recogniser.transcribe(form, np.int64(rate)) == expected


def test_unsigned_samples_and_lists_of_integers_are_scaled(recogniser):
    coarse = np.round(SUNG * 128)
    expected = recogniser.transcribe(coarse / 128, RATE)
    assert recogniser.transcribe((coarse + 128).astype("uint8"), RATE) == expected
    assert recogniser.transcribe((coarse * 256).astype(int).tolist(), float(RATE)) == expected


def test_long_samples_are_cut_as_their_file_is(recogniser, tmp_path):
    wave = soxr.resample(np.tile(np.concatenate([SUNG, silence(0.8)]), 36), RATE, 22_050)
    soundfile.write(tmp_path / "a.wav", wave, 22_050, "FLOAT")
    heard = recogniser.transcribe(wave, 22_050)
    assert len(heard.segments) > 3
    assert heard == recogniser.transcribe(tmp_path / "a.wav")


@pytest.mark.parametrize(
    ("samples", "rate", "message"),
    [
        (SUNG, None, "rate is None"),
        (SUNG, 44.1, "in hertz"),
        (SUNG, "16000", "in hertz"),
        (SUNG, float("nan"), "in hertz"),
        ([], RATE, "no audio"),
        ([0.1], 96_000, "no audio"),
        ([0.1, np.nan], RATE, "not numbers"),
        ([0.1, -np.inf], RATE, "not numbers"),
        (SUNG * 32768, RATE, "from -1 to 1"),
        ([0, 2**20], RATE, "64-bit"),
        (np.zeros((80, 300)), RATE, "shape"),
        (np.zeros((1, 2, 300)), RATE, "shape"),
        ([[0.1], [0.1, 0.2]], RATE, "do not make an array"),
        (torch.zeros(9, requires_grad=True), RATE, "do not make an array"),
        *((bad, RATE, "neither") for bad in (None, 0.5, b"RIFF", ["a.wav"], [1j], [True])),
        ("a.wav", RATE, "Leave rate out"),
        ("gone.wav", None, "does not exist"),
    ],
)
def test_bad_audio_is_an_input_error(recogniser, classifier, samples, rate, message):
    for use in (recogniser.transcribe, classifier.predict):
        with pytest.raises(InputError, match=message):
            use(samples, rate)


def test_a_classifier_predicts_from_a_file_or_samples(classifier, tmp_path):
    wave = buzz(PITCH["hc"], 0.65) + np.random.default_rng(0).normal(0, 2e-3, 10_400)
    soundfile.write(path := tmp_path / "a.wav", wave, RATE)
    prediction = classifier.predict(path)
    assert (prediction.label, set(prediction.probabilities)) == ("hc", set(PITCH))
    assert classifier.predict(*soundfile.read(path, dtype="int16")) == prediction
    with pytest.raises(InputError, match="The recording is silent"):
        classifier.predict(silence(1), RATE)


def test_the_wrong_use_of_a_model_is_named(recogniser, classifier, plain):
    for call, message in [
        (lambda: recogniser.predict(SUNG, RATE), "Use transcribe"),
        (lambda: classifier.transcribe(SUNG, RATE), "Use predict"),
        (lambda: load(classifier.folder, site="north"), "Leave site out"),
        (lambda: load(plain.folder), "not an exported model"),
        (lambda: load(recogniser.folder, device="gpu"), "not a known device"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def in_threads(function, items):
    """Each thread sleeps after every layer, so that the calls are sure to interleave."""
    hook = torch.nn.modules.module.register_module_forward_hook(lambda *_: time.sleep(1e-4))
    with hook, ThreadPoolExecutor(4) as pool:
        return list(pool.map(function, items))


@pytest.mark.parametrize("method", ["fcpfl", "fcpfl-plus"])
def test_threads_may_share_a_recogniser(study, plain, corpus, tmp_path, method):
    run = plain if method == "fcpfl" else study(method=method, rounds=1, warmup_epochs=0)
    folder, random = shutil.copytree(run.folder / "model", tmp_path / "m"), np.random.default_rng(0)
    # Briefly trained clusters write much the same, which would hide the use of a wrong one.
    for path in folder.glob("model-*.safetensors"):
        weights = load_file(path)
        for name in (name for name in weights if name.endswith("_B")):
            weights[name] = random.normal(0, 0.5, weights[name].shape).astype("f")
        save_file(weights, path)
    model, paths = load(folder), [row["audio"] for row in rows_of(corpus)[::3]]
    assert in_threads(model.transcribe, paths) == list(map(model.transcribe, paths))


@pytest.mark.parametrize("features", ["combined", "recognition"])
def test_threads_may_share_a_classifier(screen, voices, tiny, features):
    keys = {"models": "mlp", "paradigms": "federated", "test_seeds": 1, "device": "cpu"}
    model = load(screen(feature_sets=features, backbone=str(tiny), **keys).folder / "model")
    paths = [row["audio"] for row in rows_of(voices)[::4]]
    assert in_threads(model.predict, paths) == list(map(model.predict, paths))


def test_adapting_returns_what_it_stores(plain, corpus, tmp_path):
    rows, events = [row for row in rows_of(corpus) if row["site"] == "north"], []
    manifest, out = write_manifest(tmp_path / "m.csv", rows), tmp_path / "new"
    config = plain.folder / "config.toml"  # its keys for the federated run have no effect
    adapted = adapt(
        plain.folder / "model", manifest, out=out, config=config, seed=7, progress=events.append
    )
    stored = json.loads((out / "adaptation.json").read_text())
    assert (
        adapted.results.model_dump(mode="json").items()
        >= {
            key: stored[key] for key in ("before", "after", "clusters", "splits", "left_out")
        }.items()
    )
    assert adapted.results.comparison.difference == stored["comparison"]["difference"]
    assert (stored["recipe"]["seed"], stored["recipe"]["learning_rate"]) == (7, 0.01)
    assert (load(adapted.model).task, str(events[-1])) == ("asr", "Scoring after adapting")
