"""A release's run folders are resumed and reported on, after a move to another place."""

import re
import shutil

import pytest

from tests.cli.in_process import fcpfl
from tests.releases import stored
from tests.releases.checks import (
    assert_same,
    assert_same_weights,
    assert_still_writes,
    every,
    every_release,
)
from tests.releases.stored import SITES, output, read_json, read_table


class Watch:
    """Notes the rounds and tuning trials that the sites are asked to work on."""

    def __init__(self, folder):
        self.folder, self.steps, self.updates = folder, set(), 0

    def __call__(self, task, reply):
        activity = read_json(self.folder / "progress.json")["activity"]
        self.steps |= set(map(int, re.findall(r"(?:round|trials?) (\d+)", activity)))
        self.updates += reply.metadata.message_type.startswith("train")
        return reply


def resume(study, release, folder, **changes):
    keys, watch = stored.keys_of(folder, release.root) | changes, Watch(folder)
    grid = stored.grid_for(folder.name, release.root, keys, meddle=watch)
    return study(keys["manifest"], folder, grid, base=keys, resume=True).results, watch


def copies_at_sites(root, run):
    federation = read_json(run / "federation.json")
    name = f"{federation['name']}-{federation['id']}"
    return [root / "sites" / site / "records/runs" / name for site in SITES]


def outputs_of(root, place):
    """The folders that get a run's results: its own, and each real site's copy."""
    run = root / place
    return [run, *(copies_at_sites(root, run) if run.name.startswith("real-") else [])]


def assignments(run):
    return {str(path.relative_to(run)): read_json(path) for path in run.rglob("assignment.json")}


def remove_outputs(folder):
    for name in ("results.json", "report.html"):
        (folder / name).unlink()
    for name in ("tables", "model"):
        shutil.rmtree(folder / name)


def assert_same_models(release, folders, earlier):
    pairs = list(zip(folders, earlier, strict=True))
    if folders[0].name == "real-local":  # only its own site need hold such a model
        pairs = pairs[1:]
    for now, then in pairs:
        assert_same_weights(now / "model", then / "model")
        model = str((then / "model").relative_to(release.original))
        uses = [use for use in release.expected["uses"] if use.split()[1] == model]
        assert uses
        for use in uses:
            command, _, *options = use.split()
            found = stored.use(release.root, command, now / "model", *options)
            assert_same(found, release.expected["uses"][use])


@every("stopped")
def test_a_stopped_run_carries_on_to_the_result_of_an_unbroken_one(release, name, study):
    folders = outputs_of(release.root, f"stopped/{name}")
    unbroken = outputs_of(release.original, f"runs/{name}")
    results, watch = resume(study, release, folders[0])
    assert watch.steps == {2}
    assert watch.updates or results["task"] == "screening"
    for now, then in zip(folders, unbroken, strict=True):
        assert_same(read_json(now / "results.json"), read_json(then / "results.json"))
    assert_same_models(release, folders, unbroken)


@every("finished", but=("mlp", "xgboost"))  # those two were stored for their models
def test_a_finished_run_repeats_no_round_and_writes_everything_again(release, name, study):
    folders, earlier = (outputs_of(r, f"runs/{name}") for r in (release.root, release.original))
    for folder in folders:
        remove_outputs(folder)
    _, watch = resume(study, release, folders[0])
    assert (watch.steps, watch.updates) == (set(), 0)
    for now, then in zip(folders, earlier, strict=True):
        assert_same(read_json(now / "results.json"), read_json(then / "results.json"))
    assert_same(assignments(folders[0]), assignments(earlier[0]))
    assert_same_models(release, folders, earlier)
    pinned = release.surface["written"][f"runs/{name}"]
    if name == "real-local":
        del pinned["model/model.json"]
    assert_still_writes(folders[0], pinned)


@every_release
def test_a_method_can_be_added_to_a_finished_run_and_starts_from_its_warm_up(release, study):
    run = release.root / "runs/fcpfl"
    warm_ups = set(run.glob("checkpoints/warm-up-*"))
    results, _ = resume(study, release, run, method="local")
    assert set(run.glob("checkpoints/warm-up-*")) == warm_ups != set()
    for method in ("fcpfl", "local"):
        then = read_json(release.original / "runs" / method / "results.json")
        assert_same(results["methods"][method], then["methods"][method])
    assert_same_weights(run / "model", release.original / "runs/local/model")


@every_release
def test_a_stored_run_goes_on_routing_fcpfl_plus_by_its_own_features(release, study):
    results, _ = resume(study, release, release.root / "runs/compare", methods="fcpfl-plus")
    assert results["methods"]["fcpfl-plus"]["clustering"]["features"] == ["mfcc"]


@every_release
def test_the_command_reads_a_stopped_runs_config_and_refuses_to_change_it(release):
    root = release.root
    settings = ["--set", f"backbone={root / 'backbone'}", "--set", "lora-rank=5"]
    done = fcpfl(
        "train",
        root / "speech/manifest.csv",
        "--out",
        root / "stopped/fcpfl",
        "--resume",
        *settings,
    )
    assert done.returncode == 2
    assert "lora-rank = 4" in done.stderr


def numbers(table):
    def number(cell):
        return float(cell) if re.fullmatch(r"-?\d[\d.e-]*", cell) and cell.count(".") < 2 else cell

    return [{column: number(cell) for column, cell in row.items()} for row in read_table(table)]


@every_release
@pytest.mark.parametrize("name", ["compare", "sweep", "screening"])
def test_a_report_is_written_from_the_stored_results_alone(release, name, tmp_path):
    earlier, run = release.original / "runs" / name, tmp_path / "run"
    run.mkdir()
    shutil.copy(earlier / "results.json", run)
    output("report", run)
    assert "north" in (run / "report.html").read_text(encoding="utf-8")
    tables = [path.name for path in earlier.glob("tables/*.csv") if path.name != "config.csv"]
    assert_same(
        *({table: numbers(f / "tables" / table) for table in tables} for f in (run, earlier))
    )
