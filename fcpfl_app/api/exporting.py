"""Writing a model in a form that other programs load."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from fcpfl_app import __version__
from fcpfl_app.api.arguments import PathLike, as_path
from fcpfl_app.api.boundary import public_call, steps
from fcpfl_app.api.recognisers import Settings, Source, open_model
from fcpfl_app.base import extras
from fcpfl_app.base.cache import Cache
from fcpfl_app.base.choices import check_choice
from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import atomic_folder, cache_root, write_atomically, write_versioned
from fcpfl_app.base.model_folder import EXPORT, NOTICE, OWN_MODEL, task_of
from fcpfl_app.base.writable import check_cache, check_free
from fcpfl_app.corpus import manifest as manifests
from fcpfl_app.launch.events import ProgressCallback, ProgressEvent
from fcpfl_app.metrics.results.export import ExportScores
from fcpfl_app.recognition import own_model
from fcpfl_app.recognition.export import read_card
from fcpfl_app.recognition.selection import Selection, Wish, rows_meant
from fcpfl_app.speech.backbone import CtcBackbone

FORMAT = 1
_TARGETS = ("transformers", "onnx", "xgboost")


@dataclass(frozen=True)
class Export:
    """A model that was written for use without fcpfl.

    Attributes:
        folder: Where it is. Its model card is the README.md in there.
        description: Which model it is, in words.
        part: "whole", or the model of one "site" or "patient", or one "cluster", or a fixed "mix".
        patient_data: Whether it was made from a site's or a patient's own parts or recordings.
        scores: How it scored, or None without a manifest.
    """

    folder: Path
    description: str
    part: str
    patient_data: bool
    scores: ExportScores | None


def export(
    model: PathLike,
    *,
    to: str,
    out: PathLike,
    manifest: PathLike | None = None,
    site: str | None = None,
    patient: str | None = None,
    cluster: int | None = None,
    mix: bool = False,
    int8: bool = False,
    progress: ProgressCallback | None = None,
) -> Export:
    """Write a model that transformers, ONNX Runtime or XGBoost loads, with a model card.

    Args:
        model: What `load` takes.
        to: "transformers" for any recogniser, "onnx" for a CTC one, or "xgboost" for trees.
        out: A new folder.
        manifest: Recordings with their texts. The export is scored on the test rows, and the
            other rows give a mix of clusters.
        site: Whose model, if each site has its own. Otherwise whose rows of `manifest`.
        patient: Whose part, in a site's own model. Otherwise whose rows of `manifest`.
        cluster: Which cluster of a clustered model, counted from 1.
        mix: Export the mix of clusters that fits `manifest`. `site` and `patient` imply it.
        int8: Round the linear layers of an ONNX model to eight bits.
        progress: A function that is called with each `ProgressEvent`.

    Returns:
        What was written, and its scores.

    Raises:
        InputError: `out` exists, the model cannot be written that way, a clustered model was not
            narrowed to one network, or an extra is not installed.
        RunError: The export failed, for example for want of memory.
    """
    with public_call(progress) as report:
        check_choice("target", str(to), _TARGETS)
        if int8 and to != "onnx":
            raise InputError("--int8 is for --to onnx. Leave it out.")
        if cluster is not None and not isinstance(cluster, int):
            raise InputError(f"cluster is {cluster!r}. Give its number, counted from 1.")
        if (as_path(model, "model") / EXPORT).exists():  # its card would call it untrained
            raise InputError(f"{model} is an export. Give the model folder that it was made from.")
        source, folder = Source.of(model), as_path(out, "out")
        check_free(folder)
        names = (None if name is None else str(name) for name in (site, patient))
        wish = Wish(next(names), next(names), cluster, mix)
        with atomic_folder(folder) as new:
            if source.exported and task_of(source.exported) == "screening":
                if manifest is not None or wish != Wish():
                    raise InputError(f"{source.name} is one classifier. Give only --to and --out.")
                found = _classifier(source.exported, to, new)
            else:
                found = _recogniser(source, to, int8, wish, manifest, new, report)
            _record(found, to, int8, new)
            check_free(folder)  # scoring can take long
        return replace(found, folder=folder)


def _record(found: Export, to: str, int8: bool, folder: Path) -> None:
    from fcpfl_app.report.model_card import PATIENT_DATA

    facts = {"to": to, "int8": int8, "part": found.part, "description": found.description}
    scores = found.scores and found.scores.model_dump(mode="json")
    more = {"patient_data": found.patient_data, "scores": scores, "fcpfl": __version__}
    write_versioned(folder / EXPORT, FORMAT, facts | more)
    if found.patient_data:
        write_atomically(folder / NOTICE, f"{PATIENT_DATA}\n")


def _classifier(source: Path, to: str, folder: Path) -> Export:
    from fcpfl_app.report.model_card import classifier as model_card
    from fcpfl_app.screening import export as stored
    from fcpfl_app.screening import extraction, xgboost_json
    from fcpfl_app.screening.boosting import Boosting
    from fcpfl_app.screening.learners import LEARNERS

    card, trees, scaler, _ = stored.read(source)
    if not isinstance(learner := LEARNERS[card.settings.model], Boosting):
        raise InputError(
            f"{source} is a neural network, and only trees can be exported. Run the study with "
            'models = "xgboost-histogram".'
        )
    if to != "xgboost":
        raise InputError(f"{source} is a classifier of trees. Use --to xgboost.")
    extraction.require([card.features])
    names = extraction.column_names(card.features, len(scaler["deviation"]))
    document = xgboost_json.document(trees, learner, scaler, len(card.labels), names)
    write_atomically(folder / "model.json", json.dumps(document, allow_nan=False))
    calibration = card.calibration and card.calibration.model_dump(mode="json")
    outputs = {"labels": card.labels, "target": card.target or None, "calibration": calibration}
    write_versioned(folder / "outputs.json", FORMAT, outputs)
    is_own = (source / NOTICE).exists() or source.resolve().name == OWN_MODEL
    description, text = model_card.write(source, card, is_own)
    write_atomically(folder / "README.md", text)
    return Export(folder, description, "site" if is_own else "whole", is_own, None)


def _recogniser(
    source: Source,
    to: str,
    int8: bool,
    wish: Wish,
    manifest: PathLike | None,
    folder: Path,
    report: ProgressCallback,
) -> Export:
    if to == "xgboost":
        raise InputError(f"{source.name} is a recogniser. Use --to transformers or --to onnx.")
    if onnx := to == "onnx":
        extras.require("onnx", "--to onnx")

    def say(line: str) -> None:
        report(ProgressEvent("note", line))

    settings = Settings.of(source, None, {}, (), "exporting")
    selection = _selection(source, settings, wish, manifest, report, say)
    if onnx and not isinstance(selection.model.backbone, CtcBackbone):
        raise InputError(f"{source.name} is Whisper, which has no ONNX export. Use transformers.")
    from fcpfl_app.recognition.standalone import Exporter  # it imports torch
    from fcpfl_app.report.model_card import recogniser as model_card

    cache = Cache(cache_root(), settings.config.cache_gb)
    exporter = Exporter(selection, settings.config.device, cache, steps(report), say)
    exporter.write(folder, onnx, int8)
    measured = exporter.score(folder, onnx)
    scores = ExportScores.model_validate(measured) if measured else None
    description = selection.describe(exporter.mix)
    text = model_card.write(selection, description, scores, onnx, int8)
    write_atomically(folder / "README.md", text)
    return Export(folder, description, selection.part, selection.is_patient_data, scores)


def _selection(
    source: Source,
    settings: Settings,
    wish: Wish,
    manifest: PathLike | None,
    report: ProgressCallback,
    say: Callable[[str], None],
) -> Selection:
    """`site` and `patient` choose weights where the model has any, and otherwise only rows."""
    folder, rows = source.exported, []
    by_site = folder is not None and isinstance(read_card(folder).slots, dict)
    by_patient = folder is not None and own_model.has_patients(folder)
    chose = Wish(wish.site if by_site else None, wish.patient if by_patient else None)
    if manifest is not None:
        check_cache()
        given = manifests.read(as_path(manifest, "manifest"), "asr", speaker_optional=True)
        for warning in given.warnings:
            say(f"Warning: {warning}")
        rows = rows_meant(given.rows, wish, chose)
        if wish.site and not rows[0].site:
            say(f"Warning: {rows[0].manifest} names no sites, so all its rows are used.")
    saved = open_model(source, settings, chose.site, report, patient=chose.patient)
    has_part = bool(folder and chose.patient and own_model.has_part(folder, chose.patient))
    selection = Selection(saved, wish, has_part, rows)
    selection.check()
    if not rows and (wish.site, wish.patient) != (chose.site, chose.patient):
        option = "--site" if wish.site != chose.site else "--patient"
        raise InputError(f"{option} chooses nothing here. Leave it out, or add --manifest.")
    return selection
