"""fcpfl transcribe"""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fcpfl_app.base.choices import check_choice
from fcpfl_app.base.errors import InputError
from fcpfl_app.cli.options import (
    ConfigFile,
    Device,
    Patient,
    Recogniser,
    Settings,
    Site,
    Vocabulary,
    config_sources,
    print_note,
)

if TYPE_CHECKING:
    from fcpfl_app.cli.transcripts import Files, Lines
    from fcpfl_app.corpus.recordings import Recording
    from fcpfl_app.recognition.transcriber import Transcriber


def transcribe(
    model: Recogniser,
    audio: Annotated[
        list[str],
        typer.Argument(metavar="AUDIO...", help="Recordings of any length, folders or manifests."),
    ],
    as_json: Annotated[
        bool, typer.Option("--json", help="One object per line, with word times and confidences.")
    ] = False,
    kind: Annotated[
        str | None,
        typer.Option("--format", metavar="NAME", help="text, json, srt, vtt, textgrid or chat."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="A new file, or a new folder for a file per recording."),
    ] = None,
    vad: Annotated[
        bool | None,
        typer.Option("--vad/--no-vad", help="Find the speech, and cut at its pauses."),
    ] = None,
    device: Device = "auto",
    site: Site = None,
    patient: Patient = None,
    config: ConfigFile = None,
    settings: Settings = None,
    vocabulary: Vocabulary = None,
) -> None:
    """Transcribe recordings with an exported model or a stock one."""
    from fcpfl_app.api.boundary import public_call
    from fcpfl_app.api.recognisers import Source, open_transcriber
    from fcpfl_app.cli.transcripts import Files, Lines
    from fcpfl_app.recognition.export import read_card
    from fcpfl_app.report.timed_text import FORMATS

    kind = kind.lower() if kind is not None else "json" if as_json else "text"
    check_choice("format", kind, ("text", "json", *FORMATS))
    check_choice("device", device, ("auto", "cpu", "cuda"))
    if as_json and kind != "json":
        raise InputError(f"--json and --format {kind} ask for two formats. Keep one of them.")
    sources, source = config_sources(config, settings, vocabulary), Source.of(model)
    if source.exported:
        read_card(source.exported)  # it refuses a classifier
    recordings, failed = _recordings(audio)
    if not recordings:
        raise typer.Exit(2)
    named = len(audio) > 1 or recordings[0].name != audio[0]
    writer = (
        Files(FORMATS[kind], recordings, out)
        if kind in FORMATS
        else Lines(kind == "json", named, out)
    )
    from fcpfl_app.speech import hardware  # it imports torch, so after the quick checks

    hardware.tune_memory()
    keys = {} if device == "auto" else {"device": device}
    with public_call(print_note) as report:
        transcriber = open_transcriber(source, sources, keys, site, patient, vad, report)
        if isinstance(writer, Files):
            writer.language = transcriber.language
        else:
            writer.synthetic = transcriber.card.synthetic
        if transcriber.card.synthetic:
            print_note("This model was trained on synthetic speech.")
        with closing(writer):  # so that an interrupted run keeps what it has heard
            failed |= _write(transcriber, recordings, writer)
    if failed:
        raise typer.Exit(2)


def _recordings(names: list[str]) -> "tuple[list[Recording], bool]":
    """One bad name should not cost the rest."""
    from fcpfl_app.corpus.recordings import named_by

    found, failed = [], False
    for name in names:
        try:
            found += named_by(name, lambda warning: print_note(f"Warning: {warning}"))
        except InputError as error:
            print_note(f"Error: {error}")
            failed = True
    return found, failed


def _write(
    transcriber: "Transcriber", recordings: "list[Recording]", writer: "Files | Lines"
) -> bool:
    """Whether any recording could not be read."""
    from fcpfl_app.cli import progress
    from fcpfl_app.cli.transcripts import in_file_time
    from fcpfl_app.launch.events import ProgressEvent

    failed, count = False, len(recordings)
    with progress.bar() as show:

        def reached(number: int, share: float) -> None:
            if show:
                text = f"Transcribing {number + 1} of {count}"
                show(ProgressEvent("step", text, share=(number + share) / count))

        reached(0, 0.0)
        results = transcriber.of_many((recording.open for recording in recordings), reached)
        for recording, found in zip(recordings, results, strict=True):
            where = f"{recording.row.where}: " if recording.row else ""
            if isinstance(found, InputError):
                print_note(f"Error: {where}{found}")
                writer.add(recording, None)
                failed = True
                continue
            if not found.has_speech:
                print_note(
                    f"Note: {where}no voice was found in {recording.name}. "
                    "If there is one, add --no-vad."
                )
            writer.add(recording, in_file_time(found, recording))
    return failed
