"""The words in which a hospital is told whether joining paid."""

import pytest

from fcpfl_app.cli import display
from fcpfl_app.metrics.results import Comparison, parse_results
from fcpfl_app.report.recognition import recipe
from fcpfl_app.report.recognition.joining import answer, how_to_ask, notes
from fcpfl_app.report.recognition.lead import LEADS
from tests.builders import rows_of, write_manifest

UNCLEAR = "no clear difference"


def compared(difference, verdict, p, within=None):
    unused = dict.fromkeys(("ci95", "effect_size"))
    return Comparison(
        difference=difference, verdict=verdict, p=p, p_adjusted=p, within=within, **unused
    )


@pytest.mark.parametrize(
    ("test", "start", "end"),
    [
        (compared(-0.032, "better", 0.01), "Yes, joining was better. Joined made 3.2 fewer", "."),
        (compared(0.05, "worse", 0.01), "Yes, joining was worse. Joined made 5.0 more", "alone."),
        (compared(-0.01, UNCLEAR, 0.4), "No. Joined made 1.0 fewer", "which may be chance."),
        (compared(0.0, UNCLEAR, 1.0), "No. Joined and alone", "about as many errors."),
        (compared(-0.2, UNCLEAR, None), "There is too little data", "than alone."),
        (
            compared(-0.2, UNCLEAR, None, compared(-0.2, "better", 0.01)),
            "There is too little data",
            "For the tested patients themselves, joining was clearly better.",
        ),
    ],
)
def test_the_answer_follows_the_test(test, start, end):
    text = answer(LEADS["wer"], test)
    assert text.startswith(start) and text.endswith(end)


def test_a_run_without_alone_says_how_to_get_the_answer(plain):
    page = (plain.folder / "report.html").read_text()
    assert plain.results["joining"] is None
    assert "--resume --methods alone)" in page and "Untrained" not in page


def test_a_run_without_a_federated_method_asks_for_one_too(plain):
    found = plain.results
    found["methods"]["fcpfl"]["federated"] = False
    assert "--methods alone,weighted)" in how_to_ask(parse_results(found))


@pytest.fixture(scope="module")
def joined(study, corpus, tmp_path_factory):
    """South has too few training speakers for the minimum, and no test speaker was trained on."""
    rows = [row for row in rows_of(corpus) if row["site"] != "west"]
    south = sorted({r["speaker"] for r in rows if (r["site"], r["split"]) == ("south", "train")})
    rows = [row for row in rows if row["speaker"] not in south[1:]]
    manifest = write_manifest(tmp_path_factory.mktemp("joined") / "m.csv", rows)
    keys = {"rounds": 1, "max_rounds": 1, "warmup_epochs": 0, "min_speakers": 2}
    return study(manifest, methods="weighted,alone", personalise="patient", **keys)


def test_a_hospital_that_trained_nothing_is_told_so(joined, capsys):
    methods = joined.results["methods"]
    assert methods["alone+patient"]["sites"]["south"] == methods["pretrained"]["sites"]["south"]
    display.show(parse_results(joined.results))
    printed = " ".join(capsys.readouterr().out.split())
    assert "with answers for new patients" in printed
    for text in (printed, (joined.folder / "report.html").read_text()):
        assert "no training recordings of south, so alone was not trained there" in text
        assert "Nothing was added at south, for lack of training rows" in text


def test_a_sites_gain_is_not_put_down_to_patients_parts(joined):
    found = joined.results
    for share in (0, 1):
        found["protocol"]["seen_speaker_share"] = share
        for sentences in (notes, recipe.own_parts):
            text = " ".join(sentences(parse_results(found)))
            assert ("show nothing about fitting a model to one patient" in text) == (not share)


@pytest.mark.parametrize(
    ("part", "changes", "words"),
    [
        ("weighted+patient", {"best_round": 0}, "hospitals' recordings added nothing"),
        ("protocol", {"simulated": False}, "may have learnt a hospital's test sentences"),
        ("weighted+patient", {"wer_by_seed": [0.1, 0.2]}, "for the first seed only"),
    ],
)
def test_a_limit_is_stated_only_where_it_holds(joined, part, changes, words):
    def text():
        results = parse_results(found)
        return " ".join([*notes(results), *recipe.own_parts(results)])

    found = joined.results
    assert words not in text()
    (found if part == "protocol" else found["methods"])[part] |= changes
    assert words in text()
