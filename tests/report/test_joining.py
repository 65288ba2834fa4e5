"""The words in which a hospital is told whether joining paid."""

import pytest

from fcpfl_app.metrics.results import Comparison
from fcpfl_app.report.recognition.joining import answer
from fcpfl_app.report.recognition.lead import LEADS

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
    assert "--resume --methods alone" in page and "Untrained" not in page
