"""The page, the terminal and the log describe the model that the user gets."""

import html
import json
import re

import pytest

from fcpfl_app.cli import display
from fcpfl_app.metrics.results import load_results, parse_results
from fcpfl_app.report import recognition, screening
from tests.grid import LocalGrid


def card(run):
    return json.loads((run.folder / "model/model.json").read_text())


def headline_everywhere(run, capsys):
    page = (run.folder / "report.html").read_text()
    headline = html.unescape(re.search("<h1>(.*)</h1>", page)[1])
    capsys.readouterr()
    display.show(load_results(run.folder))
    assert headline in capsys.readouterr().out
    assert any(line.startswith(headline) for line in run.lines)
    return headline


def found(content):
    task = screening if content["task"] == "screening" else recognition
    return task.describe(parse_results(content))


@pytest.fixture(scope="module")
def switched(study):
    """A run that exported fcpfl, its results then, and the same run made to export weighted."""
    keys = {"methods": "fcpfl,weighted,local", "rounds": 1}
    first = study(**keys)
    return first.results, study(out=first.folder, resume=True, method="weighted", **keys)


def test_the_headline_is_about_the_exported_method(switched, capsys):
    before, run = switched
    results = run.results
    assert (card(run)["method"], results["reference"]) == ("weighted", "fcpfl")
    wer = {name: method["wer"] for name, method in results["methods"].items()}
    assert f"weighted made {100 * wer['weighted']:.1f} errors" in headline_everywhere(run, capsys)
    added = results["comparisons"].pop("weighted")
    assert added["pretrained"]["difference"] == pytest.approx(wer["pretrained"] - wer["weighted"])
    assert results["comparisons"] == before["comparisons"]


def test_after_a_sweep_it_is_about_the_chosen_value_of_that_method(study, capsys):
    run = study(sweep="clusters=2,3", methods="fcpfl,cpfl", method="cpfl", rounds=1)
    sweep = run.results["sweep"]
    (point,) = (point for point in sweep["points"] if point["value"] == sweep["chosen"])
    assert (card(run)["method"], len(run.models())) == ("cpfl", sweep["chosen"])
    wer = point["methods"]["cpfl"]["wer"]
    assert f" cpfl made {100 * wer:.1f} errors" in headline_everywhere(run, capsys)


@pytest.mark.parametrize(
    ("others_are", "ending", "sentence"),
    [
        ("worse", ": a clear improvement.", "It made clearly fewer errors than fcpfl and local."),
        ("better", ": clearly worse.", "It made clearly more errors than fcpfl and local."),
        ("no clear difference", ": no clear difference.", "between it and fcpfl or local."),
    ],
)
def test_the_verdicts_are_those_of_the_exported_method(switched, others_are, ending, sentence):
    content = switched[1].results
    for entry in content["comparisons"]["weighted"].values():
        entry["verdict"] = others_are
    assert found(content).headline.endswith(f"before training{ending}")
    assert sentence in found(content).text


def test_older_results_claim_only_what_they_tested(switched):
    content = switched[1].results
    del content["comparisons"]["weighted"], content["kept_at_sites"]
    content["methods"]["weighted"]["wer"] = 0.987
    content["comparisons"]["fcpfl"]["pretrained"]["verdict"] = "worse"
    content["comparisons"]["fcpfl"]["weighted"]["verdict"] = "worse"
    finding = found(content)
    assert re.search(r"weighted made 98.7 errors .* before training\.$", finding.headline)
    assert "That difference was not tested" in finding.text
    assert "It made clearly more errors than fcpfl." in finding.text


def test_with_several_seeds_the_kept_seed_has_its_own_figure(plain):
    content = plain.results
    content["methods"]["fcpfl"] |= {"wer": 0.2, "wer_by_seed": [0.3, 0.1]}
    assert "made 20.0 errors" in found(content).headline
    assert "the one that is kept, and it made 30.0 errors" in found(content).text


def test_local_models_are_said_to_stay_only_at_real_sites(study, corpus, tiny):
    shared = {"manifest": str(corpus), "min-speakers": 1, "backbones": str(tiny)}
    grid = LocalGrid([{"site": name, **shared} for name in ("north", "south", "west")], {})
    run = study(grid=grid, method="local", rounds=1)
    page = html.unescape((run.folder / "report.html").read_text())
    assert "The coordinator's model folder holds no weights." in page
    assert "The exported model is" not in page
    # A release that did not write this field collected the models.
    older = {key: value for key, value in run.results.items() if key != "kept_at_sites"}
    assert "no weights" not in found(older).text
    assert study(method="local", rounds=1).results["kept_at_sites"] is None


@pytest.fixture(scope="module")
def screened(screen):
    return screen(models="mlp")


def test_screening_leads_with_the_exported_model(screened, capsys):
    results = screened.results
    assert (card(screened)["paradigm"], results["reference"]) == ("federated", "personalised")
    score = {row["paradigm"]: row["macro_f1"] for row in results["overall"]}
    wanted = f"this federated mlp scored a macro-F1 of {score['federated']:.2f}"
    assert wanted in headline_everywhere(screened, capsys)
    gap = score["federated"] - results["baselines_overall"]["majority"]["macro_f1"]
    assert results["exported_comparisons"]["majority"]["difference"] == pytest.approx(gap)
    assert "personalised" in results["exported_comparisons"]
    assert "federated" in results["comparisons"]


def test_screening_keeps_the_two_models_figures_and_verdicts_apart(screened):
    content = screened.results
    for row in content["overall"]:
        row["macro_f1"] = {"federated": 0.41, "personalised": 0.93}.get(row["paradigm"], 0.5)
    content["comparisons"]["majority"]["verdict"] = "better"
    content["comparisons"]["federated"]["verdict"] = "better"
    content["comparisons"]["local"]["verdict"] = "worse"
    content["exported_comparisons"]["majority"]["verdict"] = "worse"
    finding = found(content)
    exported, kept = finding.paragraphs
    assert "macro-F1 of 0.41" in finding.headline
    assert "clearly worse than the commonest label" in exported
    assert "its own personalised mlp, which is not exported. That model scored 0.93" in kept
    assert "It was clearly worse than local training" in kept
    assert finding.headline.startswith("The exported model should not be used")

    del content["exported_comparisons"]  # as in older results
    exported = found(content).paragraphs[0]
    assert exported.startswith("It was clearly worse than personalised training (0.93).")
    assert "not tested against the commonest label" in exported


def test_screening_says_where_no_test_could_be_made(screened, capsys):
    content, untested = screened.results, {"p": None, "verdict": "no clear difference"}
    content["exported_comparisons"]["majority"] |= untested
    for sites in content["site_gains"].values():
        for entry in sites.values():
            entry |= untested
    display.show(parse_results(content))
    tables, _, text = capsys.readouterr().out.rpartition("\n\n")
    assert "too little data" in tables and "no clear difference" not in tables
    assert re.search("too little data to test it against .*the commonest label", text)


@pytest.mark.parametrize(
    ("paradigm", "opening"),
    [("personalised", "The exported model was not scored."), ("local", "No model was exported.")],
)
def test_a_site_s_own_score_is_not_given_to_the_exported_model(screen, capsys, paradigm, opening):
    run = screen(models="mlp", paradigms=paradigm, test_seeds=1)
    headline = headline_everywhere(run, capsys)
    assert (run.folder / "model").exists() == (paradigm == "personalised")
    assert headline.startswith("The model that each site keeps") and headline.endswith(opening)
    assert f"this {paradigm} mlp scored" in headline
