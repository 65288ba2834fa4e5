"""Whoever skips `check` is still told when a row's sound may not be what was meant."""

import numpy as np
import pytest
import soundfile

from fcpfl_app import adapt, evaluate
from tests.builders import rows_of, write_manifest


def miswired(manifest, folder):
    """The same corpus, but its last recording has a second channel in opposite phase."""
    rows = [row | {"audio": manifest.parent / row["audio"]} for row in rows_of(manifest)]
    wave, rate = soundfile.read(rows[-1]["audio"])
    soundfile.write(folder / "two.wav", np.stack([wave, -0.8 * wave], axis=1), rate)
    rows[-1]["audio"] = folder / "two.wav"
    return write_manifest(folder / "m.csv", rows), len(rows) + 1


def assert_warned(notes, row):
    (found,) = [note for note in notes if "opposite phase" in note]
    assert found.endswith(f"concerns: 1, such as row {row}.")


def test_a_run_warns(study, corpus, tmp_path):
    manifest, row = miswired(corpus, tmp_path)
    assert_warned(study(manifest, method="pretrained").lines, row)


def test_screening_warns(screen, voices, tmp_path):
    manifest, row = miswired(voices, tmp_path)
    assert_warned(screen(manifest, models="xgboost", test_seeds=1).lines, row)


@pytest.mark.parametrize("command", ["evaluate", "adapt"])
def test_evaluating_and_adapting_warn(tiny, corpus, tmp_path, command):
    (manifest, row), events = miswired(corpus, tmp_path), []
    keys = {"decoder": "greedy", "progress": events.append}
    if command == "evaluate":
        evaluate(tiny, manifest, **keys)
    else:
        adapt(tiny, manifest, out=tmp_path / "out", rounds=1, **keys)
    assert_warned([event.text for event in events], row)
