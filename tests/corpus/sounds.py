"""Small recordings, and imports run through the command."""

import json
import shutil
import subprocess

import numpy as np
import pytest
import soundfile

from fcpfl_app.corpus.manifest import read_manifest
from tests.cli.in_process import fcpfl

needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg on the PATH")


def sine(hertz, seconds, rate=16_000, level=0.3):
    return level * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)


def record(path, seconds=1.0, hertz=200, rate=16_000, level=0.3):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.clip(sine(hertz, seconds, rate, level), -1, 1), rate)
    return path


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def convert(source, target, *options):
    subprocess.run(
        ["ffmpeg", "-nostdin", "-v", "error", "-i", source, *options, target], check=True
    )
    return target


def imported(kind, source, out, *options):
    """The manifest's rows, and the command's report."""
    done = fcpfl("import", kind, source, "--out", out, "--json", *options)
    assert done.returncode == 0, done.stderr
    task = "screening" if "screening" in options else "asr"
    return read_manifest(out, task), json.loads(done.stdout)


def refusal(*arguments):
    done = fcpfl(*arguments)
    assert done.returncode == 2
    assert done.stderr.startswith("Error: ")
    return done.stderr


def scale(path, seconds, first=300, rate=48_000):
    """Its pitch rises by 100 Hz each second, so a part's pitch shows where it was cut."""
    notes = [sine(first + 100 * second, 1, rate) for second in range(seconds)]
    soundfile.write(path, np.concatenate(notes), rate)
    return path


def pitch(wave):
    """To the nearest 100 Hz, or 0 for silence."""
    if np.abs(wave).max() < 0.01:
        return 0
    return round(np.abs(np.fft.rfft(wave)).argmax() * 16_000 / len(wave), -2)
