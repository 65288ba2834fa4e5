"""Stores what the code at hand makes and gives, as the fixtures of a release. See README.md.

pytest runs this file only when it is named. It is a test so that it can use the `study` fixture.
"""

import itertools
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tarfile
import time
import tomllib
from pathlib import Path

import numpy as np
import pytest
import soundfile
import typer

from baselines import METHODS
from fcpfl_app.cli.main import app
from tests.builders import RATE, rows_of, sing, tone_corpus, write_manifest
from tests.cli.in_process import fcpfl
from tests.releases import stored
from tests.releases.stored import SITES, output
from tests.screening.builders import buzz, voice_corpus

ROOT = Path(stored.MADE_IN)
SCREENING = {
    "task": "screening",
    "manifest": str(ROOT / "voices/manifest.csv"),
    "backbone": str(ROOT / "backbone"),
    "feature-sets": "egemaps",
    "trials": 0,
    "test-seeds": 1,
}
TUNED = {"trials": 2, "trials-at-once": 1, "folds": 2, "paradigms": "local,federated"}
# Both sites keep the starter's site.toml. These lines replace or join those in it.
POLICY = {
    "manifest": '"../../speech/manifest.csv"',
    "manifests": '{voices = "../../voices/manifest.csv"}',
    "min-speakers": "2",
    "groups": '["sex", "age:10"]',
    "device": '"cpu"',
    "cache-gb": "1.0",
}
# Values that the docs allow, beside each key's default.
RECOGNITION_VALUES = {
    "preset": ["paper"],
    "method": list(METHODS),
    "methods": [",".join(METHODS)],
    "sweep": ["clusters=2,3", "features=each"],
    "split-by": ["utterance"],
    "server-share": [0.0],
    "group-by": ["sex,age:10"],
    "tuning": ["full"],
    "learning-rate": [0.01],
    "features": [
        "f0-std+mfcc+energy-mean+energy-std+pause-rate+pause-mean+pause-count+voiced-rate"
        "+word-rate+speech-rate-variance+embedding"
    ],
    "clusters": [3],
    "fuzzifier": [1.5],
    "membership-threshold": [0.3],
    "device": ["cpu", "cuda"],
    "precision": ["bf16", "fp32"],
    "quorum": [2],
    "site-manifest": ["voices"],
}
SCREENING_VALUES = {
    "task": ["screening"],
    "preset": ["paper"],
    "feature-sets": ["egemaps,rhythm,combined,wav2vec,wav2vec-pca"],
    "trials": [0],
}


def write_flac(path, wave):
    """Ten bits are enough for tones, and halve the size."""
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.round(wave * 512).astype("int16") * 64, RATE)


def as_flac(manifest):
    rows = rows_of(manifest)
    for row in rows:
        wav = Path(row["audio"])
        write_flac(wav.with_suffix(".flac"), soundfile.read(wav)[0])
        row["audio"] = wav.with_suffix(".flac").name
        wav.unlink()
    write_manifest(manifest, rows)
    return rows


def make_data(backbone):
    shutil.copytree(backbone, ROOT / "backbone")
    rows = as_flac(tone_corpus(ROOT / "speech", (("north", 3), ("south", 2))))
    write_manifest(ROOT / "speech/server.csv", [row for row in rows if row["site"] == "server"])
    write_manifest(ROOT / "speech/newcomer.csv", [row for row in rows if row["site"] != "server"])
    faults = [rows[0] | {"audio": "missing.flac"}, rows[1] | {"text": "AB CZ"}]
    write_manifest(ROOT / "speech/faulty.csv", faults + rows[2:])
    (ROOT / "voices").mkdir()
    as_flac(voice_corpus(ROOT / "voices"))
    random = np.random.default_rng(1)
    # The strong accents are those on which two models differ.
    for number, accent in enumerate((2, 10, 35, 80, 125)):
        wave = sing("EA DB DECADE BC", random, 0.1 + 0.1 * number, 0.15 + 0.08 * number, accent)
        write_flac(ROOT / f"unheard/transcribe/{number}.flac", wave)
    for hertz in (110, 140, 170, 215, 260):  # the labels' pitches, and those between
        wave = buzz(hertz, 0.65)
        write_flac(ROOT / f"unheard/predict/{hertz}.flac", wave + random.normal(0, 2e-3, len(wave)))
    (ROOT / "kaldi").mkdir()
    for name, text in {
        "wav.scp": "a ../unheard/transcribe/0.flac\nb ../unheard/transcribe/1.flac\n",
        "text": "a EA DB DECADE BC\n",
        "utt2spk": "a one\nb two\n",
    }.items():
        (ROOT / "kaldi" / name).write_text(text)


def make_federation():
    """The sites are registered with a real SuperLink, on loopback."""
    folder = ROOT / "federation"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    output("deploy", "init", folder, "--host", "study.example", "--link-port", port)
    program = [sys.executable, "-c", "from fcpfl_app.cli.main import main; main()"]
    with subprocess.Popen([*program, "deploy", "link", folder]) as link:
        try:
            while fcpfl("deploy", "health", "link", folder).returncode:
                assert link.poll() is None, "the SuperLink did not start"
                time.sleep(1)
            for name in SITES:
                site = ROOT / "sites" / name
                backbone = ["--backbone", ROOT / "backbone"]
                output("deploy", "starter", folder, name, "--out", site, *backbone)
                output("deploy", "keygen", site)
                output("deploy", "register", folder, name, site / "node.pub")
                edit_policy(site / "site.toml")
        finally:
            link.terminate()
    shutil.rmtree(folder / "flower", ignore_errors=True)
    for key in ROOT.rglob("*.key"):
        key.unlink()


def edit_policy(path):
    text = path.read_text()
    for key, value in POLICY.items():
        text, found = re.subn(rf"(?m)^{key} = .*", f"{key} = {value}", text)
        text += "" if found else f"{key} = {value}\n"
    path.write_text(text)


def make_runs(study, quick):
    speech = quick | {
        "manifest": str(ROOT / "speech/manifest.csv"),
        "backbone": str(ROOT / "backbone"),
    }
    searched = {"features": "auto", "clusters": "auto", "max-clusters": 3, "group-by": "sex"}
    runs = {
        **{name: speech | {"method": name} for name in ("fcpfl", "fcpfl-plus", "local", "fltac")},
        "compare": speech | searched | {"methods": "fcpfl,weighted,fedlora", "rounds": 1},
        "sweep": speech | {"sweep": "clusters=2,3", "rounds": 1},
        "screening": SCREENING | TUNED,
        "xgboost": SCREENING | {"models": "xgboost", "paradigms": "centralised,personalised"},
        "mlp": SCREENING | {"models": "mlp", "feature-sets": "wav2vec", "paradigms": "federated"},
        "real-local": speech | {"method": "local", "manifest": str(ROOT / "speech/server.csv")},
        "real-fcpfl": speech | {"manifest": "", "group-by": "sex", "quorum": 1},
        "real-screening": SCREENING | {"manifest": "", "site-manifest": "voices", "models": "mlp"},
    }
    run_ids = itertools.count(1)

    def start(folder, meddle=None):
        keys = runs[folder.name]
        grid = stored.grid_for(folder.name, ROOT, keys, meddle=meddle)
        run_id = next(run_ids)
        for context in grid._contexts.values():  # the audit log tells runs apart by it
            context.run_id = run_id
        study(keys["manifest"], folder, grid, base=keys)

    for name in runs:
        start(ROOT / "runs" / name, lose_an_update() if name == "real-fcpfl" else None)
    for name in ("fcpfl", "fcpfl-plus", "local", "fltac", "real-local", "screening"):
        folder = ROOT / "stopped" / name
        with pytest.raises(KeyboardInterrupt):
            start(folder, interrupt_halfway(folder))
    return list(runs)


def lose_an_update():
    """So that the run has an incident."""
    updates = itertools.count(1)
    return lambda task, reply: (
        None if reply.metadata.message_type.startswith("train") and next(updates) == 7 else reply
    )


def interrupt_halfway(folder):
    def meddle(task, reply):
        checkpoints = folder / "checkpoints"
        if any(checkpoints.glob("*/repeat-1/round-1")) or (checkpoints / "tuning.json").exists():
            raise KeyboardInterrupt
        return reply

    return meddle


def uses():
    """Each stored model, as the arguments of the command that uses it."""
    for path in sorted(ROOT.rglob("model.json")):
        card, model = stored.read_json(path), str(path.parent.relative_to(ROOT))
        if card.get("task") == "screening":
            yield ["predict", model]
        elif isinstance(card["slots"], dict):
            yield from (["transcribe", model, "--site", site] for site in card["slots"])
        else:
            yield ["transcribe", model]


def commands(command, words=()):
    """Each command's flags, and whether each takes a value."""
    options = [each for each in command.params if each.param_type_name == "option"]
    found = {" ".join(words): {flag: not o.is_flag for o in options for flag in o.opts}}
    for name, inner in getattr(command, "commands", {}).items():
        found |= commands(inner, (*words, name))
    return found


def config_values():
    pyproject = tomllib.loads((stored.HERE.parents[1] / "pyproject.toml").read_text())
    defaults = pyproject["tool"]["flwr"]["app"]["config"]
    return {"defaults": defaults, "asr": RECOGNITION_VALUES, "screening": SCREENING_VALUES}


def pack(path):
    def anonymous(member):
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)

    private = [b"PRIVATE KEY", *(os.fsencode(p) for p in (Path.home(), stored.HERE.parents[1]))]
    private += [os.fsencode(sys.prefix), b"pytest-of"]
    for file in filter(Path.is_file, ROOT.rglob("*")):
        assert not [text for text in private if text in file.read_bytes()], file
    with tarfile.open(path, "w:xz", preset=9) as archive:
        for entry in sorted(ROOT.iterdir()):
            archive.add(entry, entry.name, filter=anonymous)


def write_json(path, content):
    text = json.dumps(content, indent=1, default=sorted)
    path.write_text(text + "\n", encoding="utf-8")


@pytest.fixture
def neutral_folder():
    ROOT.mkdir()
    yield
    shutil.rmtree(ROOT)  # or a test could read from it by mistake


def test_pin_this_release(neutral_folder, study, quick, tiny, tmp_path):
    folder = stored.HERE / os.environ["FCPFL_RELEASE"]
    assert not folder.exists(), "a release is pinned once"
    make_data(tiny)
    make_federation()
    runs = make_runs(study, quick)
    adaptations = {
        "adapted/fcpfl": ["runs/fcpfl/model"],
        "adapted/fcpfl-plus": ["runs/fcpfl-plus/model"],
        "adapted/local": ["runs/local/model", "--site", "south"],
    }
    for out, (model, *options) in adaptations.items():
        stored.adapt(ROOT, model, ROOT / out, *options)
    given = {" ".join(arguments): stored.use(ROOT, *arguments) for arguments in uses()}
    inspected = stored.inspections(ROOT, tmp_path)
    printed = inspected | {
        command: [line for use, lines in given.items() if use.startswith(command) for line in lines]
        for command in ("transcribe", "predict")
    }
    expected = {
        "finished": runs,
        "stopped": sorted(path.name for path in (ROOT / "stopped").iterdir()),
        "adaptations": adaptations,
        "uses": given,
        "audit": {site: stored.json_lines("audit", ROOT / "sites" / site)[0] for site in SITES},
    }
    surface = {
        "commands": commands(typer.main.get_command(app)),
        "config": config_values(),
        "site.toml": tomllib.loads((ROOT / "sites/north/site.toml").read_text()),
        "printed": {name: stored.printed_fields(lines) for name, lines in printed.items()},
        "written": {
            name: stored.contents(ROOT / name)
            for name in [*(f"runs/{run}" for run in runs), *adaptations]
        },
    }
    folder.mkdir()
    write_json(folder / "expected.json", expected)
    write_json(folder / "surface.json", surface)
    pack(folder / stored.ARCHIVE)
