import json
import shutil
import tracemalloc

import jiwer
import numpy as np
import pytest
import soundfile
import torch
from safetensors.torch import load_file

from fcpfl_app.base.errors import InputError
from fcpfl_app.recognition.transcriber import Transcriber
from tests.builders import RATE, rows_of, silence, sing


def errors_of(model, manifest, site=None):
    transcriber = Transcriber(model, "cpu", site)
    rows = [r for r in rows_of(manifest) if r["split"] == "test" and site in (None, r["site"])]
    heard = [transcriber.transcribe(manifest.parent / row["audio"]).text for row in rows]
    counts = jiwer.process_words([row["text"] for row in rows], heard)
    letters = jiwer.cer([row["text"] for row in rows], heard)
    return counts.substitutions + counts.deletions + counts.insertions, pytest.approx(letters)


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"method": "fcpfl-plus"},
        {"tuning": "full"},
        {"frozen_layers": 2, "features": "embedding+word-rate+mfcc"},
        {"method": "pretrained"},
    ],
    ids=str,
)
def test_the_exported_model_alone_gives_the_reported_errors(study, tiny, corpus, tmp_path, keys):
    source = shutil.copytree(tiny, tmp_path / "backbone")
    run = study(backbone=str(source), **keys)
    shutil.rmtree(source)
    moved = shutil.move(run.folder / "model", tmp_path / "elsewhere")
    reported = run.results["methods"][keys.get("method", "fcpfl")]
    assert errors_of(moved, corpus) == (reported["errors"], reported["cer"])


def test_a_pytorch_bin_backbone_is_exported_as_safetensors(study, tiny, corpus, tmp_path):
    source = shutil.copytree(tiny, tmp_path / "backbone")
    torch.save(load_file(source / "model.safetensors"), source / "pytorch_model.bin")
    (source / "model.safetensors").unlink()
    (source / "patients.json").write_text("{}")
    run = study(backbone=str(source), method="finetuned")
    files = [path for path in (run.folder / "model").rglob("*") if path.is_file()]
    assert {path.suffix for path in files} == {".json", ".safetensors", ".txt"}
    assert "patients.json" not in [path.name for path in files]
    assert (
        errors_of(run.folder / "model", corpus)[0] == run.results["methods"]["finetuned"]["errors"]
    )


def test_memory_does_not_grow_with_a_recordings_length(plain, tmp_path):
    transcriber = Transcriber(plain.folder / "model", "cpu")
    phrase = np.concatenate([sing("AB CD EA", np.random.default_rng(0)), silence(0.8)])
    peaks = []
    for repeats in (1, 180, 720):  # the first pays for imports, and the second fills the batches
        soundfile.write(tmp_path / "long.flac", np.tile(phrase, repeats), RATE)
        tracemalloc.start()
        transcript = transcriber.transcribe(tmp_path / "long.flac")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert transcript.segments[-1].end == pytest.approx(repeats * len(phrase) / RATE)
        assert sum(transcript.memberships) == pytest.approx(1)
    assert peaks[2] < 1.5 * peaks[1]


@pytest.mark.parametrize("samples", [1, 800, 16000])
def test_silence_and_scraps_are_routed(plain, tmp_path, samples):
    soundfile.write(tmp_path / "a.wav", np.zeros(samples), RATE)
    transcript = Transcriber(plain.folder / "model", "cpu").transcribe(tmp_path / "a.wav")
    assert sum(transcript.memberships) == pytest.approx(1)


def test_a_wrong_damaged_or_newer_model_is_named(plain, tmp_path):
    with pytest.raises(InputError, match=r"not an exported model. Give .*model"):
        Transcriber(plain.folder)
    model = shutil.copytree(plain.folder / "model", tmp_path / "model")
    (model / "model-1.safetensors").write_bytes(b"cut short")
    with pytest.raises(InputError, match=r"model-1.safetensors is missing or damaged"):
        Transcriber(model)
    (model / "model.json").write_text(json.dumps({"format": 3}))
    with pytest.raises(InputError, match=r"has format 3.*Upgrade"):
        Transcriber(model)
