import json
import subprocess
import sys

import pytest
from pydantic import ValidationError

from fcpfl_app.base.errors import InputError
from fcpfl_app.metrics.results import RecognitionResults, ScreeningResults, load_results

RUNS = {
    "compared": {"methods": "weighted,fedlora,local,fcpfl", "group_by": "sex", "features": "auto"},
    "sweep": {"sweep": "membership-threshold=auto,0.4"},
}


@pytest.fixture(scope="module")
def screened(screen):
    return screen(models="mlp")


def assert_whole(results, run):
    # As text, so that 1 and 1.0 differ.
    loaded = {"format": 1} | results.model_dump(mode="json", exclude_unset=True)
    assert json.dumps(loaded, sort_keys=True) == json.dumps(run.results, sort_keys=True)


@pytest.mark.parametrize("kind", RUNS)
def test_a_recognition_run_loads_and_loses_no_field(study, kind):
    run = study(rounds=1, **RUNS[kind])
    results = load_results(str(run.folder))
    assert isinstance(results, RecognitionResults)
    assert_whole(results, run)
    assert results.methods["fcpfl"].wer == run.results["methods"]["fcpfl"]["wer"]
    assert (results.sweep is not None) == (kind == "sweep")
    with pytest.raises(ValidationError, match="frozen"):
        results.methods["fcpfl"].wer = 0.0


def test_a_screening_run_loads_and_loses_no_field(screened):
    results = load_results(screened.folder)
    assert isinstance(results, ScreeningResults)
    assert_whole(results, screened)


@pytest.mark.parametrize(
    ("damage", "named"),
    [
        (lambda r: r.pop("protocol"), "protocol: Field required"),
        (lambda r: r.pop("task"), "task"),
        (lambda r: r["methods"]["fcpfl"].update(wer="low"), "methods.fcpfl.wer"),
        (lambda r: r["methods"].pop("fcpfl"), "methods lacks 'fcpfl'"),
        (lambda r: r["methods"]["fcpfl"]["sites"].pop("west"), "sites lacks 'west'"),
        (lambda r: r["config"].pop("repeats"), "config lacks 'repeats'"),
    ],
)
def test_damaged_results_name_the_file_the_fault_and_the_cure(plain, tmp_path, damage, named):
    content = plain.results
    damage(content)
    (tmp_path / "results.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match=f"results.json is incomplete.*{named}.*Resume the run"):
        load_results(tmp_path)


def test_a_chosen_arm_without_a_score_is_refused(screened, tmp_path):
    (tmp_path / "results.json").write_text(json.dumps(screened.results | {"overall": []}))
    with pytest.raises(InputError, match="overall lacks"):
        load_results(tmp_path)


def test_missing_cut_short_and_newer_results_are_refused(plain, tmp_path):
    with pytest.raises(InputError, match="a run that has finished"):
        load_results(tmp_path)
    (tmp_path / "results.json").write_text(json.dumps(plain.results)[:200])
    with pytest.raises(InputError, match="Restore it"):
        load_results(tmp_path)
    (tmp_path / "results.json").write_text(json.dumps(plain.results | {"format": 2}))
    with pytest.raises(InputError, match="Upgrade fcpfl"):
        load_results(tmp_path)


def test_loading_results_imports_no_heavy_library(plain):
    code = (
        "import sys; from fcpfl_app.metrics.results import load_results; "
        "load_results(sys.argv[1]); print({'torch', 'flwr', 'scipy'} & set(sys.modules))"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, plain.folder], capture_output=True, text=True
    )
    assert done.stdout == "set()\n", done.stderr
