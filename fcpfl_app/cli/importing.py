"""fcpfl import"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from fcpfl_app.base.errors import InputError

if TYPE_CHECKING:
    from fcpfl_app.corpus.importers.result import ImportResult

# The options that each format has a use for, beyond those of all.
_FORMATS = {
    "kaldi": ("audio",),
    "torgo": ("only", "microphone"),
    "chat": ("audio", "only", "labels", "participant", "gem", "last-visit", "text-only", "speaker"),
    "uaspeech": ("audio", "only", "microphone"),
    "textgrid": ("audio", "tier", "speaker"),
    "elan": ("audio", "tier", "participant", "speaker"),
}


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=False)


def import_(
    kind: Annotated[str, typer.Argument(metavar="FORMAT", help=", ".join(_FORMATS) + ".")],
    source: Annotated[Path, typer.Argument(metavar="SOURCE", help="The corpus's folder.")],
    out: Annotated[Path, _option("MANIFEST", "A new .csv, .tsv, .jsonl or .xlsx file.")],
    task: Annotated[str, _option("NAME", "asr (the default) or screening.")] = "asr",
    site: Annotated[str, _option("NAME", "The site of every row.")] = "",
    split: Annotated[
        str, _option("NAME", "corpus (its own, the default), none, train, dev or test.")
    ] = "corpus",
    prefix: Annotated[str, _option("TEXT", "Put before each speaker's id.")] = "",
    channel: Annotated[
        str, _option("[ID=]NAME,...", "Such as left, 2, or ann=left,bob=right.")
    ] = "",
    append: Annotated[bool, typer.Option("--append", help="Add to the manifest.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the manifest.")] = False,
    audio: Annotated[Path | None, _option("FOLDER", "The recordings, if elsewhere.")] = None,
    only: Annotated[str, _option("LABEL,...", "Keep these labels, such as dysarthric.")] = "",
    microphone: Annotated[str, _option("NAME,...", "Keep these, such as head or M5.")] = "",
    labels: Annotated[Path | None, _option("FILE", "chat: a table of ID and Label.")] = None,
    participant: Annotated[str, _option("CODE", "chat, elan: whose speech to take.")] = "",
    gem: Annotated[str, _option("NAME", "chat: one task, such as cookie.")] = "",
    last_visit: Annotated[
        bool, typer.Option("--last-visit", help="chat: each speaker's last visit only.")
    ] = False,
    text_only: Annotated[
        bool, typer.Option("--text-only", help="chat, for screening: leave the recordings out.")
    ] = False,
    tier: Annotated[str, _option("NAME,...", "textgrid, elan: the tiers to take.")] = "",
    speaker: Annotated[
        str, _option("RULE", "chat, textgrid, elan: ids from the file, prefix, folder or tier.")
    ] = "",
    as_json: Annotated[
        bool, typer.Option("--json", help="One object, which lists all that was left out.")
    ] = False,
) -> None:
    """Write a manifest for a corpus, and say what was left out and why."""
    from fcpfl_app.base.choices import check_choice
    from fcpfl_app.base.writable import check_writable
    from fcpfl_app.cli import import_summary
    from fcpfl_app.config.keys import listed
    from fcpfl_app.corpus.importers import channels, chat, elan, saving, selecting
    from fcpfl_app.corpus.manifest.columns import TaskName

    check_choice("format", kind, _FORMATS)
    check_choice("task", task, ("asr", "screening"))
    check_choice("split", split, ("corpus", "none", "train", "dev", "test"))
    given = {"audio": audio, "only": only, "microphone": microphone, "labels": labels}
    given |= {"participant": participant, "gem": gem, "tier": tier, "speaker": speaker}
    for name, value in {**given, "last-visit": last_visit, "text-only": text_only}.items():
        if value and name not in _FORMATS[kind]:
            raise InputError(f"--{name} does not apply to {kind}. Leave it out.")
    if task == "screening" and "only" not in _FORMATS[kind]:
        raise InputError(f"{kind} has no diagnoses. Import it for asr, and add a label column.")
    if text_only and task != "screening":
        raise InputError(
            "Recognition needs recordings. Add --task screening, or leave --text-only out."
        )
    for path in filter(None, (source, audio)):
        if not path.exists():
            raise InputError(f"{path} does not exist. Correct the path.")
    check_writable(out.parent, out)
    saving.check_target(out, append=append, overwrite=overwrite)
    sides = channels.parse(channel)
    if speaker:
        rules = ("file", "prefix", "folder", "tier")
        check_choice("speaker rule", speaker, rules[:3] if kind == "chat" else rules)
    choices = chat.Choices(
        cast(TaskName, task), audio, labels, participant, gem, speaker, split == "corpus", text_only
    )
    if kind == "chat":
        imported = chat.gather(source, choices)
    elif kind == "elan":
        imported = elan.gather(source, audio, list(listed(tier)), participant, speaker, sides)
    else:
        imported = _gather(kind, source, audio, list(listed(tier)), speaker or "file", sides)
    selecting.only(imported, "label", listed(only))
    selecting.only(imported, "microphone", listed(microphone))
    if last_visit:
        selecting.last_visits(imported)
    channels.assign(imported, sides)
    selecting.name(imported, site.strip(), split, prefix)
    if imported.kept:
        saving.save(imported.kept, out, choices.task, append=append)
    import_summary.show(imported, out, choices.task, as_json=as_json)
    if not imported.kept:
        raise InputError(f"Nothing in {source} could be kept, so {out} was not written.")


def _gather(
    kind: str,
    source: Path,
    audio: Path | None,
    tiers: list[str],
    speaker: str,
    sides: dict[str, int],
) -> "ImportResult":
    from fcpfl_app.corpus.importers import kaldi, textgrid, torgo, uaspeech

    if kind == "textgrid":
        return textgrid.gather(source, audio, tiers, cast(textgrid.SpeakerFrom, speaker), sides)
    if kind == "torgo":
        return torgo.gather(source)
    return kaldi.gather(source, audio) if kind == "kaldi" else uaspeech.gather(source, audio)
