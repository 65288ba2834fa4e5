import json
import shutil
import subprocess
import sys

import pytest

from baselines import METHODS
from fcpfl_app import check
from fcpfl_app.config.layers import resolve
from fcpfl_app.coordinator.recognition import inputs
from tests.cli.in_process import fcpfl
from tests.cli.running import flags
from tests.corpus.sounds import record, refusal, write


def report(*arguments, status=0):
    done = fcpfl("check", *arguments, "--json")
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)


@pytest.fixture
def ward(tmp_path):
    folder = tmp_path / "ward"
    lines = ["path,spk,sentence,diagnosis,site,split"]
    for n in range(8):
        record(folder / f"{n}.wav", 1.8, 200 + n, level=2 if n == 1 else 0.3)
        text = {2: "room 7", 7: "naïve 我"}.get(n, "hello")
        place = "north,train" if n < 6 else "North,test"
        lines.append(f"{n}.wav,p{n // 2},{text},{'AD' if n < 2 else 'control'},{place}")
    write(folder / "broken.wav", "junk")
    record(folder / "quiet.wav", level=0)
    record(folder / "short.wav", 0.05)
    shutil.copy(folder / "0.wav", folder / "copy.wav")
    for name in ("gone", "broken", "quiet", "short", "copy"):
        lines.append(f"{name}.wav,p0,hello,ad,north,train")
    return write(folder / "m.csv", "\n".join([*lines, "0.wav,p3,hello,control,north,test"]))


def test_another_language_is_checked_without_a_model(ward):
    assert report(ward)["outside_alphabet"]
    assert not report(ward, "--set", "language=zh")["outside_alphabet"]


def test_every_unusable_row_has_its_reason_and_the_rest_are_summed(ward):
    found = report(ward)
    reasons = ["missing", "corrupt", "silent", "too short for its text", "duplicate"]
    expected = list(enumerate([*reasons, "in two splits"], 10))
    assert [(e["row"], e["reason"]) for e in found["excluded"]] == expected
    assert (found["task"], found["usable"], found["rows"]) == ("asr", 8, 14)
    assert found["sites"] == {"north": {"rows": 8, "speakers": 4, "hours": 0.004}}
    assert found["splits"]["test"] == found["labels"]["ad"]
    assert found["labels"]["ad"] == {"rows": 2, "speakers": 1, "hours": 0.001}
    assert (found["outside_alphabet"], found["seen_text_share"]) == ({"我": [9]}, 0.5)
    warned = {warning["kind"]: warning["rows"] for warning in found["warnings"]}
    assert warned == {"clipping": [3], "digits": [4], "outside the alphabet": [9]}
    text = fcpfl("check", ward).stdout
    assert text.startswith("8 of 14 rows are usable for recognition.")
    assert all(f"row {number}: {reason}." in text for number, reason in expected)
    assert "north train control 4 2 0.002" in " ".join(text.split())


def test_the_task_follows_the_columns_or_the_option(ward):
    found = report(ward, "--task", "screening")
    assert (found["task"], found["reasons"]["too short"]) == ("screening", 1)
    assert report(ward, "--set", "task=screening") == found
    write(ward, ward.read_text().replace("sentence", "remarks"))
    assert report(ward)["excluded"] == found["excluded"]
    assert "no 'text' column" in refusal("check", ward, "--task", "asr")


def test_it_takes_the_keys_that_the_run_would_take(ward, tmp_path):
    expected = report(ward, "--task", "screening")
    assert report(ward, "--task", "screening", "--set", "folds=3") == expected
    assert "folds has no effect when task is 'asr'" in refusal("check", ward, "--set", "folds=3")
    write(ward, ward.read_text().replace("sentence", "remarks"))  # so the columns say screening
    file = write(tmp_path / "keys.toml", 'preset = "paper"\nfolds = 3')
    for options in (["--set", "folds=3"], ["--set", "preset=paper"], ["--config", file]):
        assert report(ward, *options)["excluded"] == expected["excluded"]
    assert "folds is 1" in refusal("check", ward, "--set", "folds=1")
    assert report(ward, "--set", "server-share=0.5")["excluded"] == expected["excluded"]


def test_the_function_gives_the_commands_figures_and_its_progress(ward):
    events = []
    result = check(ward, site="north", split_by="utterance", progress=events.append)
    printed = report(ward, "--site", "north", "--set", "split-by=utterance")
    assert (result.usable, result.sites["north"].hours) == (8, printed["sites"]["north"]["hours"])
    assert [row.reason for row in result.excluded] == [e["reason"] for e in printed["excluded"]]
    assert [event.share for event in events] == [done / 14 for done in range(15)]


def test_every_speaker_in_two_splits_is_listed_with_the_rest_of_the_report(ward):
    write(ward, ward.read_text().replace("6.wav,p3", "6.wav,p1").replace("7.wav,p3", "7.wav,p2"))
    found = report(ward, status=2)
    assert found["usable"] == 8
    first, second = found["problems"]
    assert "row 8: speaker 'p1' is in test here and in train in row 4" in first
    assert "row 9: speaker 'p2'" in second
    assert report(ward, "--task", "screening", status=2)["problems"] == [first, second]
    assert report(ward, "--set", "split-by=utterance")["problems"] == []


@pytest.mark.parametrize("task", ["asr", "screening"])
def test_a_manifest_that_is_mostly_unusable_fails_the_check(ward, tmp_path, task):
    found = report(shutil.copy(ward, tmp_path), "--task", task, status=2)
    assert (found["usable"], found["reasons"]) == (0, {"missing": 14})


def test_a_real_site_is_told_what_it_would_withhold(ward):
    write(ward, ward.read_text().replace("5.wav,p2", "5.wav,P02"))
    found = report(ward, "--site", "NORTH")
    warned = {warning["kind"]: warning for warning in found["warnings"]}
    assert "withholds its test rows" in warned["withheld"]["message"]
    assert warned["similar ids"]["rows"] == [6, 7]
    assert report(ward, "--site", "north", "--task", "screening")["reasons"]["rare label"] == 2
    assert "Choose one of north" in refusal("check", ward, "--site", "south")


def test_it_writes_nothing_and_loads_no_model_code(ward, tmp_path):
    def state():
        return {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}

    before, script = state(), "from fcpfl_app.cli.main import main; main()"
    command = [sys.executable, "-X", "importtime", "-c", script, "check", ward]
    environment = {"HOME": str(tmp_path)}
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=environment)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, state()) == (0, before)
    assert "soundfile" in imported
    assert not imported & {"torch", "flwr", "transformers", "huggingface_hub"}


def test_training_uses_the_rows_that_the_check_counts(corpus, quick, tmp_path):
    from tests.builders import rows_of, write_manifest

    rows = [{key: row[key] for key in ("audio", "speaker", "text")} for row in rows_of(corpus)]
    for n, row in enumerate(rows[::5]):
        row.update([{"text": "Z"}, {"audio": rows[1]["audio"]}, {"audio": "gone"}][n % 3])
    path, keys = write_manifest(tmp_path / "m.csv", rows), {**quick, "seed": 3}
    config = resolve([keys, {"manifest": str(path)}], METHODS)
    trained = inputs.load(config, METHODS, simulated=True).rows
    found = report(path, *flags(keys))
    assert (found["usable"], found["reasons"]) == (len(trained.usable), trained.counts)
    assert [e["row"] for e in found["excluded"]] == [e.row.number for e in trained.excluded]
    assert {"missing", "outside the alphabet", "duplicate"} <= set(found["reasons"])


@pytest.mark.parametrize(
    ("old", "new", "keys", "message"),
    [
        (",test", ",train", {}, "no test rows"),
        ("", "", {"group-by": "severity"}, "severity"),
        ("", "", {"group-by": "diagnosis:10"}, "bands need a number"),
        ("gone.wav,p0,hello,ad,north", "gone.wav,s,hello,ad,server", {}, "coordinator's"),
        (",control,", ",ad,", {"task": "screening"}, "1 different labels"),
        ("sentence", "age", {"task": "screening"}, "age is 'hello'"),
    ],
)
def test_what_training_would_refuse_fails_the_check(ward, old, new, keys, message):
    write(ward, ward.read_text().replace(old, new))
    (problem,) = report(ward, *flags(keys), status=2)["problems"]
    assert message in problem
