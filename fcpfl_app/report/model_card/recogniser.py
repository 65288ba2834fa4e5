"""The model card of an exported recogniser."""

from collections.abc import Iterator

from fcpfl_app.base.files import read_versioned
from fcpfl_app.metrics.results import RecognitionResults
from fcpfl_app.metrics.results.adaptation import AdaptationResults
from fcpfl_app.metrics.results.export import ExportScores
from fcpfl_app.metrics.results.recognition import ALONE, LOCAL, PRETRAINED
from fcpfl_app.recognition import adapted_folder
from fcpfl_app.recognition.saved import SavedModel
from fcpfl_app.recognition.selection import Selection
from fcpfl_app.report import recognition
from fcpfl_app.report.formats import counted, last_name
from fcpfl_app.report.model_card import (
    NO_RUN,
    PATIENT_DATA,
    RESEARCH_ONLY,
    Code,
    markdown,
    protections,
    run_beside,
)
from fcpfl_app.report.recognition import recipe, write_up
from fcpfl_app.report.recognition.lead import LEADS
from fcpfl_app.report.write_up import amount
from fcpfl_app.speech.backbone import CtcBackbone
from fcpfl_app.speech.stock import STOCK

_PIPELINE = """\
from transformers import pipeline

recogniser = pipeline("automatic-speech-recognition", model="THIS_FOLDER")
print(recogniser("recording.wav")["text"])"""
_HEARD = {
    ALONE: "its own site's training set",
    LOCAL: "its own site's training set, and any speech of the coordinator",
    "finetuned": "the warm-up, which used the coordinator's speech if there was any",
}
_LICENCES = {
    "cc-by-4.0": "CC BY 4.0, so credit its maker and say that it was changed",
    "apache-2.0": "the Apache License 2.0",
}


def write(
    selection: Selection, description: str, scores: ExportScores | None, onnx: bool, int8: bool
) -> str:
    model = selection.model
    stock, is_trained = STOCK.get(model.card.model.backbone), _is_trained(model)
    facts = {"library_name": "onnx" if onnx else "transformers"}
    facts |= {"pipeline_tag": "automatic-speech-recognition"}
    facts |= {"base_model": stock.name, "license": stock.licence} if stock else {}
    opening = [description, *[PATIENT_DATA] * selection.is_patient_data]
    opening += ["It was trained on SYNTHETIC speech."] * model.card.synthetic
    run, adapted = (_run(model), _adaptation(model)) if is_trained else (None, None)
    sections: dict[str, list[str | Code]] = {
        "Use": list(_use(model, onnx, int8)),
        "Data": list(_data(model, run, adapted))
        if is_trained
        else ["See the backbone's own card."],
        "Method": list(_method(model, run, adapted)),
        "Scores": [*scored(scores), *_earlier_scores(run, adapted)],
        "Privacy": list(_privacy(selection, run)) if is_trained else ["fcpfl added no speech."],
        "Licence": [_licence(model)],
        "Limits": list(_limits(model, run)),
    }
    return markdown(facts, "A speech recogniser from fcpfl", opening, sections)


def _is_trained(model: SavedModel) -> bool:
    return model.card.method != PRETRAINED or model.is_adapted


def _run(model: SavedModel) -> RecognitionResults | None:
    run = run_beside(model.folder)
    is_its_own = isinstance(run, RecognitionResults) and model.card.method in run.methods
    return run if isinstance(run, RecognitionResults) and is_its_own else None


def _adaptation(model: SavedModel) -> AdaptationResults | None:
    if not (path := model.folder.resolve().parent / adapted_folder.RESULTS).is_file():
        return None
    return AdaptationResults.model_validate(read_versioned(path, adapted_folder.FORMAT))


def _use(model: SavedModel, onnx: bool, int8: bool) -> Iterator[str | Code]:
    if onnx:
        yield Code(
            "sh", "pip install onnxruntime soundfile soxr\npython transcribe.py recording.wav"
        )
        yield (
            "The input of model.onnx is called audio. It is one recording of any length, as 16 kHz "
            "mono floats from -1 to 1, with the shape 1 by samples. The output is called logits, "
            "and tokens.json gives the text of each of its symbols. The memory grows with the "
            "square of the length, so transcribe.py cuts a recording of over a minute into pieces."
        )
        yield "Its linear layers were rounded to eight bits, which changes some words." * int8
        return
    yield Code("python", _PIPELINE)
    cure = (
        "chunk_length_s=20" if isinstance(model.backbone, CtcBackbone) else "return_timestamps=True"
    )
    yield (
        "It needs the packages torch and transformers, and the program ffmpeg to read a file. "
        f"For a recording of over 30 seconds, add {cure} to the call."
    )


def _data(
    model: SavedModel, run: RecognitionResults | None, adapted: AdaptationResults | None
) -> Iterator[str]:
    if run:
        yield " ".join(write_up.data(run))
        if heard := _HEARD.get(model.card.method.partition("+")[0]):
            yield f"That was the whole study. This model learnt only from {heard}."
    elif adapted:
        train = adapted.splits["train"]
        yield (
            f"It was adapted on {amount([train])}. What the model had been trained on "
            "before that is not recorded here."
        )
    else:
        yield NO_RUN


def _method(
    model: SavedModel, run: RecognitionResults | None, adapted: AdaptationResults | None
) -> Iterator[str]:
    card, spec = model.card, model.card.model
    yield f"The backbone is {last_name(spec.backbone)}, of the {model.backbone.family} family."
    if not _is_trained(model):
        return
    tuned = f"LoRA adapters of rank {spec.lora_rank}, which are now merged into its weights"
    how = f"It was trained with {tuned if spec.tuning == 'lora' else 'full tuning'}."
    stages = [card.method] * (card.method != PRETRAINED) + ["fcpfl adapt"] * bool(adapted)
    yield f"{how} The method is {', and then '.join(stages) or 'fcpfl adapt'}."
    if run:
        yield f"In short: {run.methods[card.method].summary}"


def scored(scores: ExportScores | None) -> Iterator[str]:
    if scores is None:
        yield "This export has not been scored. To score it, export it with --manifest."
        return
    lead, own = LEADS[scores.lead_metric].answering(scores.lead_question), scores.export
    rows = "test utterances" if scores.marked_test else "utterances"
    yield (
        f"On {own.utterances} {'SYNTHETIC ' * scores.synthetic}{rows} from "
        f"{counted(own.speakers, 'speaker')} ({scores.rows_of}), this export has a {lead.name} of "
        f"{lead.with_interval(own)}. The ranges are 95% intervals for {lead.question}."
    )
    same = scores.same_transcripts == own.utterances
    verdict = recipe.CHANGES[lead.test(scores.comparison).conclusion]
    yield (
        f"In fcpfl, the model that it came from has {lead.with_interval(scores.greedy)} under the "
        "same greedy decoding. "
        + (
            "Every transcript is the same."
            if same
            else f"{scores.same_transcripts} transcripts are the same. The export against it: "
            f"{verdict}."
        )
    )
    if scores.decoder.kind != "greedy":
        yield (
            f"With {recipe.decoder_name(scores.decoder)}, which is not exported, that model has "
            f"{lead.with_interval(scores.decoded)}."
        )
    if not scores.marked_test:
        yield "No row is marked as test, so the model may have been trained on these."


def _earlier_scores(
    run: RecognitionResults | None, adapted: AdaptationResults | None
) -> Iterator[str]:
    """Those of the whole model with its decoder, which must not pass for the export's."""
    if run:
        decoder = recipe.decoder_name(run.decoder) if run.decoder else "greedy decoding"
        yield (
            f"The following is NOT this export's score, but that of the run's whole {run.exported} "
            f"model with {decoder}. {recognition.describe(run).headline}"
        )
    elif adapted:
        lead = LEADS[adapted.lead_metric].answering("these patients")
        yield (
            "The following is NOT this export's score, but that of the whole model with "
            f"{recipe.decoder_name(adapted.decoder)}. Adapting took its {lead.name} from "
            f"{lead.with_interval(adapted.before)} to {lead.with_interval(adapted.after)}."
        )


def _privacy(selection: Selection, run: RecognitionResults | None) -> Iterator[str]:
    yield "The export holds no recordings, transcripts, vocabulary or language model."
    if selection.is_patient_data:
        yield "No protection of the study covers what a site's or a patient's own speech added."
    yield from protections(run)


def _licence(model: SavedModel) -> str:
    name = model.card.model.backbone
    if stock := STOCK.get(name):
        terms = f"which is under {_LICENCES[stock.licence]}"
    else:
        terms = "whose licence fcpfl does not know, so read its own card before you pass this on"
    return (
        f"These weights derive from {last_name(name)}, {terms}. The terms of any training speech "
        "apply too."
    )


def _limits(model: SavedModel, run: RecognitionResults | None) -> Iterator[str]:
    yield f"{RESEARCH_ONLY} Check every transcript before anyone acts on it."
    yield "Expect more errors with other speakers, microphones and sentences than those it learnt."
    yield (
        "It decodes greedily, and does not look for a voice first. So noise can give words, and "
        "numbers, capitals and punctuation are left as the model writes them."
    )
    if model.card.decoder.kind != "greedy":
        yield "fcpfl's beam search is not exported, so fcpfl transcribe may make fewer errors."
    yield from recognition.describe(run).cautions if run else ()
