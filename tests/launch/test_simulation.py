"""The real app through Flower's simulation, started by the launcher."""

import json
import os
import re
import signal
import subprocess
import sys
import time
import zipfile
from io import BytesIO
from pathlib import Path

import psutil
import pytest
from flwr.cli.build import build_fab_from_disk

from fcpfl_app import load
from fcpfl_app.launch import simulation
from tests.builders import rows_of, write_manifest
from tests.checks import distance
from tests.cli.running import FCPFL, fcpfl, flags
from tests.conftest import Finished

EXAMPLE = Path(__file__).parents[2] / "examples/python_api.py"


def start(manifest, out, keys, *options):
    command = [FCPFL, "train", str(manifest), "--out", str(out), *flags(keys), *map(str, options)]
    return subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A background job ignores Ctrl-C, and its children would inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def watch(process, until=lambda: False):
    """Every descendant seen, and every address that one of them was connected to."""
    tree, peers, deadline = set(), set(), time.monotonic() + 300
    while process.poll() is None and not until():
        assert time.monotonic() < deadline
        try:
            for child in psutil.Process(process.pid).children(recursive=True):
                tree.add(child)
                peers |= {link.raddr.ip for link in child.net_connections() if link.raddr}
        except (psutil.NoSuchProcess, psutil.AccessDenied):
            continue
        time.sleep(0.5)
    return tree, peers


def alive(tree):
    return [p for p in tree if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]


@pytest.mark.xdist_group("flower")
@pytest.mark.silero  # as the example's own process does
def test_ctrl_c_then_the_example_resumes_to_the_in_process_result(corpus, quick, study, tmp_path):
    out, keys = tmp_path / "a run", {**quick, "rounds": 9}
    process = start(corpus, out, keys)
    tree, peers = watch(process, lambda: any(out.glob("checkpoints/fcpfl/*/round-[1-8]")))
    process.send_signal(signal.SIGINT)
    _, progress = process.communicate()
    assert process.returncode == 130, progress
    assert "--resume" in progress
    assert "Traceback" not in progress
    assert len(tree) > 5
    assert not alive(tree)
    assert peers
    assert peers <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}

    assert re.search(r"\[\d+:\d\d\] Starting Flower \(estimating time left\)", progress)

    # As in a notebook, neither the script's folder nor PATH leads to Flower's commands.
    recording = rows_of(corpus)[-1]["audio"]
    command = [sys.executable, EXAMPLE, corpus, out, recording, keys["backbone"]]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=900, env=os.environ | {"PATH": os.defpath}
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert "resuming after round" in done.stdout
    run, expected = Finished(out, None), study(rounds=9)
    assert distance(run.models(), expected.models()) == pytest.approx(0, abs=1e-3)
    assert f"fcpfl made {run.results['methods']['fcpfl']['errors']} errors" in done.stdout
    assert done.stdout.endswith(f"heard: {load(out / 'model').transcribe(recording).text}\n")


@pytest.mark.xdist_group("flower")
@pytest.mark.slow
def test_a_killed_launcher_leaves_no_process(corpus, quick, tmp_path):
    process = start(corpus, tmp_path, {**quick, "rounds": 500})
    tree, _ = watch(process, lambda: (tmp_path / "config.toml").exists())
    process.kill()
    process.communicate()
    psutil.wait_procs(tree, timeout=20)
    assert len(tree) > 5
    assert not alive(tree)


@pytest.mark.xdist_group("flower")
@pytest.mark.slow
def test_a_killed_superlink_is_named_with_the_cure(corpus, quick, tmp_path):
    process = start(corpus, tmp_path, {**quick, "rounds": 500})
    tree, _ = watch(process, lambda: (tmp_path / "progress.json").exists())
    (link,) = [child for child in alive(tree) if child.name().startswith("flower-superlin")]
    link.kill()
    table, progress = process.communicate(timeout=120)
    assert (process.returncode, table) == (1, "")
    assert re.search(r"\nError: Flower's server .* died .* add --resume .*\n$", progress)
    assert "Traceback" not in progress
    assert not alive(tree)


def test_transcribe_prints_a_line_per_file_and_goes_past_a_bad_one(plain, corpus):
    first, second = (row["audio"] for row in rows_of(corpus)[-2:])
    done = fcpfl(
        "transcribe", plain.folder / "model", first, "gone.wav", second, "--json", "--no-vad"
    )
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert [line["audio"] for line in lines] == [first, second]
    assert [len(line["memberships"]) for line in lines] == [3, 3]
    assert (done.returncode, done.stderr) == (
        2,
        "Error: gone.wav does not exist. Correct the path.\n",
    )


@pytest.mark.slow
def test_the_pretrained_model_gives_the_reference_count_on_real_speech(real_data, study):
    manifest, name = real_data / "accented/small.csv", "facebook/wav2vec2-base-960h"
    found = study(manifest, backbone=name, method="pretrained").results["methods"]["pretrained"]
    # From transformers in fp32, one utterance at a time, scored by jiwer.
    assert (found["errors"], found["words"]) == (163, 367)


def test_flower_starts_with_every_outbound_call_off(tmp_path, monkeypatch):
    monkeypatch.setenv("FLWR_TELEMETRY_ENABLED", "1")
    monkeypatch.setenv("https_proxy", "http://127.0.0.1:9")
    found = simulation.environment(tmp_path)
    assert (tmp_path / found["HOME"] / "ray_bootstrap_config.yaml").read_text().strip() == "{}"
    for name in ("FLWR_TELEMETRY_ENABLED", "RAY_USAGE_STATS_ENABLED"):
        assert found[name] == "0"
    assert found["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] == "0"
    for name in ("FLWR_DISABLE_UPDATE_CHECK", "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION"):
        assert found[name] == "1"
    assert "https_proxy" not in found


def test_the_bundle_carries_code_and_no_stray_file(tmp_path):
    simulation.copy_app(tmp_path)
    files = [*tmp_path.rglob("*.py"), *tmp_path.rglob("*.jinja.md")]
    code = {str(path.relative_to(tmp_path)) for path in files}
    write_manifest(tmp_path / "patients.json", [{"name": "someone"}])
    for stray in ("fcpfl_app/results.json", "fcpfl_app/report/notes.md", "letter.jinja.md"):
        (tmp_path / stray).write_text("{}")
    packed = set(zipfile.ZipFile(BytesIO(build_fab_from_disk(tmp_path))).namelist())
    assert packed == code | {"pyproject.toml", ".info/CONTENT"}
