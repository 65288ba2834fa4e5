"""The model card of exported trees."""

from collections.abc import Iterator
from pathlib import Path

from fcpfl_app.metrics.results import ScreeningResults
from fcpfl_app.report import screening
from fcpfl_app.report.formats import last_name, listed
from fcpfl_app.report.model_card import (
    NO_RUN,
    PATIENT_DATA,
    RESEARCH_ONLY,
    Code,
    markdown,
    protections,
    run_beside,
)
from fcpfl_app.report.screening import write_up
from fcpfl_app.screening.export import Card
from fcpfl_app.screening.names import MEASURES
from fcpfl_app.speech.stock import STOCK

_USE = """\
import numpy, xgboost

booster = xgboost.Booster(model_file="model.json")
print(booster.inplace_predict(numpy.array([features])))  # in the order of booster.feature_names"""
_VERDICTS = {
    True: [],
    False: ["It should not be used: in its study it did not clearly beat the baselines."],
    None: ["It is not known that it beat every baseline."],
}


def write(model: Path, card: Card, is_own: bool) -> tuple[str, str]:
    """What it is in a sentence or two, and the card."""
    found = run_beside(model)
    run = found if isinstance(found, ScreeningResults) else None
    name = f"{card.paradigm} {card.settings.model} on the {card.features} features"
    description = f"This is the whole classifier: {name}."
    if is_own:
        description = f"This is one site's own classifier: {name}."
    elif card.paradigm == "personalised":
        description = f"This is only the shared part of {name}, which has no score of its own."
    description = " ".join([description, *_VERDICTS[card.beats_baselines]])
    opening = [description, *[PATIENT_DATA] * is_own]
    opening += ["It was trained on SYNTHETIC speech."] * card.synthetic
    finding = screening.describe(run) if run else None
    sections: dict[str, list[str | Code]] = {
        "Use": list(_use(card)),
        "Data": [" ".join(write_up.data(run)) if run else NO_RUN],
        "Method": [f"It is {name}. The features' scaling is folded into the trees' thresholds."],
        "Scores": ["These are the findings of its run.", finding.text] if finding else [NO_RUN],
        "Privacy": list(protections(run)),
        "Licence": list(_licences(card, run)),
        "Limits": [
            f"{RESEARCH_ONLY} Its answer is not a diagnosis.",
            "Unlike fcpfl predict, it gives no warning for input that is unlike its training data, "
            "and it was never trained on missing values.",
            "The trees hold no gains or covers, so SHAP values and importances from those mean "
            "nothing.",
            *(finding.cautions if finding else ()),
        ],
    }
    title = "A screening classifier from fcpfl"
    return description, markdown({"library_name": "xgboost"}, title, opening, sections)


def _use(card: Card) -> Iterator[str | Code]:
    yield Code("python", _USE)
    yield "The trees take features, and not sound. fcpfl measures those of a recording:"
    yield Code(
        "python", 'features = list(fcpfl_app.load(MODEL).features("recording.wav").values())'
    )
    if card.target:
        yield f"The output is the predicted {card.target}."
        return
    yield f"The output is a probability for each of {listed(card.labels)}. It is not calibrated."
    if card.calibration:
        yield (
            'To calibrate it, take predict_type="margin", multiply by the slope in outputs.json, '
            "add the offsets, and take the softmax. A label is flagged above its threshold."
        )


def _licences(card: Card, run: ScreeningResults | None) -> Iterator[str]:
    yield "The terms of the training data apply."
    if "egemaps" in MEASURES[card.features]:
        yield "Its features come from openSMILE, whose research licence rules out commercial use."
    if not card.needs_backbone:
        yield "It uses no backbone."
    elif run and (stock := STOCK.get(str(run.config["backbone"]))):
        yield f"Its features come from {stock.name}, whose licence is {stock.licence}."
    else:
        name = last_name(str(run.config["backbone"])) if run else "a pre-trained recogniser"
        yield f"Its features come from {name}, whose licence fcpfl does not know."
