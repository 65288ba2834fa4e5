"""What the page and the terminal say of the backbone, the decoder and the rounds."""

import html

import pytest

from fcpfl_app.cli import display
from fcpfl_app.metrics.results import Score, parse_results
from fcpfl_app.report import recognition
from fcpfl_app.report.page import write_report
from fcpfl_app.report.recognition import charts
from fcpfl_app.report.recognition.lead import lead_of


def comparison(verdict):
    unknown = dict.fromkeys(("ci95", "p_adjusted", "effect_size"))
    return {"difference": -0.1, "p": 0.04, "verdict": verdict, **unknown}


@pytest.fixture
def decoded(plain):
    """Results whose four rates differ, so that a sentence cannot use the wrong one."""
    results = plain.results
    results["decoder"] = {"kind": "beam", "language_model": "built-in"}
    results["backbone"] = {"name": "/home/someone/tiny", "reason": "The config <b>names</b> it."}
    for name, greedy, wer in (("pretrained", 0.5, 0.4), ("fcpfl", 0.3, 0.2)):
        method = results["methods"][name]
        method["greedy"] = {key: method[key] for key in Score.model_fields} | {"wer": greedy}
        method |= {"wer": wer, "decoder_gain": comparison("better" if wer == 0.4 else "worse")}
    results["methods"]["fcpfl"]["greedy_training_gain"] = comparison("no clear difference")
    return results


def page_of(results, folder):
    write_report(folder, parse_results(results))
    return (folder / "report.html").read_text()


def test_the_decoders_gain_stands_apart_from_trainings(decoded, tmp_path, capsys):
    page = page_of(decoded, tmp_path)
    display.show(parse_results(decoded))
    printed = capsys.readouterr().out
    for sentence in (
        "made 20.0 errors per 100 words, against 40.0 before training",
        "untrained model from 50.0 to 40.0 errors per 100 words: a clear improvement.",
        "with greedy decoding, took it from 50.0 to 30.0: no clear difference.",
        "the trained model from 30.0 to 20.0: clearly worse.",
        "The backbone is tiny. The config <b>names</b> it.",
        "BSD licence",
    ):
        assert sentence in printed and sentence in html.unescape(page)
    assert "<b>" not in page and "someone" not in page
    assert {"decoders.csv", "gains.csv"} <= {path.name for path in tmp_path.glob("tables/*")}


@pytest.mark.parametrize(
    ("best", "stopped", "words"),
    [
        (1, "no gain", "round 1, which did best on the dev rows. Training stopped because"),
        (2, "limit", "more rounds might have helped"),
        (0, "no gain", "the warm-up, which did best on the dev rows. So the rounds of training"),
        (2, "fixed", "that of round 2. The config fixed"),
        (1, "no dev", "that of round 1. There was no dev score"),
    ],
)
def test_the_kept_round_is_named_with_the_reason(decoded, best, stopped, words):
    decoded["methods"]["fcpfl"] |= {"best_round": best, "stopped": stopped}
    assert words in recognition.describe(parse_results(decoded)).text


def test_a_users_own_words_bring_a_caution(decoded):
    before = recognition.describe(parse_results(decoded)).cautions
    decoded["decoder"] |= {"language_model": "own", "vocabulary": 3}
    added = set(recognition.describe(parse_results(decoded)).cautions) - set(before)
    assert sorted("vocabulary" in text for text in added) == [False, True]


def test_cer_leads_for_a_language_without_spaces(plain, tmp_path, capsys):
    results = plain.results | {"language": "zh", "lead_metric": "cer"}
    page, cer = page_of(results, tmp_path), results["methods"]["fcpfl"]["cer"]
    assert f"made {100 * cer:.1f} errors per 100 characters" in page and "CER by round" in page
    display.show(parse_results(results))
    printed = capsys.readouterr().out
    assert f"{cer:.3f}" in printed and "WER" not in printed


def test_older_results_claim_nothing_about_what_they_did_not_record(plain):
    results = plain.results
    for key in ("backbone", "language", "lead_metric", "decoder"):
        del results[key]
    for method in results["methods"].values():
        del method["best_round"], method["stopped"]
    old, new = (recognition.describe(parse_results(r)) for r in (results, plain.results))
    assert new.text.startswith(old.text)
    for word in ("backbone", "decod", "round"):
        assert word in new.text and word not in old.text


@pytest.mark.parametrize("rates", [(0.127, 0.129), (0.0, 0.002), (0.5, 0.2)])
def test_the_chart_of_rounds_does_not_magnify_a_difference_of_two_words(rates, plain):
    lead = lead_of(parse_results(plain.results))
    figure = charts._by_round.__wrapped__({"fcpfl": dict(enumerate(rates))}, {"fcpfl": 0}, lead)
    low, high = figure.axes[0].get_ylim()
    assert high - low >= 4 - 1e-9
    assert 0 <= low <= 100 * min(rates) and 100 * max(rates) <= high
