"""ELAN's .eaf files: a row for each annotation of a tier."""

import os
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from fcpfl_app.base.errors import InputError
from fcpfl_app.corpus import languages
from fcpfl_app.corpus.importers import elan_file, finding, tiers
from fcpfl_app.corpus.importers.elan_file import Document, ElanTier, Link
from fcpfl_app.corpus.importers.result import ImportResult
from fcpfl_app.corpus.manifest import paths
from fcpfl_app.corpus.manifest.cells import fold

_BY_PARTICIPANT = (
    "The speakers are the tiers' participants, so a name that is in several files counts as one "
    "person. If it is a role such as Patient, choose it with --participant, and add --speaker file."
)
_BY_TIER = (
    "The speakers are the tiers' names, so a name that is in several files counts as one person. "
    "If it is a role such as Patient, choose it alone with --tier."
)


def gather(
    source: Path,
    audio: Path | None,
    wanted: list[str],
    participant: str,
    speaker: str,
    sides: Mapping[str, int] | None = None,
) -> ImportResult:
    """`speaker` is a rule of `finding.speaker`, "tier", or "" for each tier's participant."""
    imported, documents = ImportResult(), {}
    if not (found := finding.files(source, [".eaf"])):
        raise InputError(f"{source} holds no .eaf files. Correct the path.")
    for path in found:
        try:
            documents[path] = elan_file.read(path)
        except InputError as error:
            imported.leave(path, "unreadable transcript", str(error))
    recordings, rows = _recordings(source, audio, documents), tiers.Rows(imported, sides)
    applied: set[str] = set()
    used: set[str] = set()
    filled: set[str] = set()
    for path, document in documents.items():
        chosen = choose(document.tiers, wanted, participant)
        if not chosen:
            imported.leave(path, "no tier", _choices(document.tiers, participant))
        elif speaker not in ("", "tier") and len(people := _people(chosen)) > 1:
            detail = f"--speaker {speaker} would give {people} one id."
            imported.leave(path, "several participants", f"{detail} Choose one with --participant.")
        elif len(own := recordings[path]) != 1:
            name = document.links[0].path.stem if document.links else path.stem
            imported.leave(path, *finding.unpaired(name, own))
        elif len(origins := _origins(document.links, own[0])) > 1:
            detail = f"Its recordings start at different times, and {own[0].name} is none of them."
            imported.leave(path, "bad times", f"{detail} Link that file in ELAN.")
        else:
            rules = [speaker or _usual_rule(tier, len(chosen)) for tier in chosen]
            taken = [_tier(t, rule, own[0]) for t, rule in zip(chosen, rules, strict=True)]
            for tier in chosen:
                for key in tier.untimed:
                    imported.leave(f"{path}, annotation {key}", "no times", "Align it in ELAN.")
            rows.add(path, own[0], -origins.pop(), taken, _others(document.tiers, chosen))
            used |= {tier.name for tier in chosen}
            filled |= {tier.name for tier in document.tiers if tier.intervals}
            applied.update(rules)
    if used and not wanted:
        rest = f", and not {sorted(filled - used)}" if filled - used else ""
        imported.notes.append(f"Took the tiers {sorted(used)}{rest}. For others, give --tier.")
    if "participant" in applied:
        imported.notes.append(_BY_PARTICIPANT)
    if "tier" in applied and not speaker:
        imported.notes.append(_BY_TIER)
    if "file" in applied:
        imported.notes.append(finding.ONE_SPEAKER_EACH)
    return imported


def choose(every: list[ElanTier], wanted: list[str], participant: str) -> list[ElanTier]:
    """Without `wanted`, each participant's one tier of speech, or none if that is not plain."""
    own = [t for t in every if not participant or fold(t.participant) == fold(participant)]
    if wanted:
        return [tier for tier in own if fold(tier.name) in map(fold, wanted)]
    speech = [
        tier
        for tier in own
        if (tier.intervals or tier.untimed)
        and not (tier.coded or tiers.NOT_SPEECH.search(fold(f"{tier.name} {tier.kind}")))
    ]
    people = defaultdict(list)
    for tier in speech:
        people[fold(tier.participant)].append(tier)
    unnamed = people.pop("", [])
    best = [_likeliest(group) for group in people.values() or [unnamed]]
    return [group[0] for group in best] if all(len(group) == 1 for group in best) else []


def _likeliest(group: list[ElanTier]) -> list[ElanTier]:
    return (
        [tier for tier in group if tiers.UTTERANCES.search(fold(tier.name))]
        or [t for t in group if not t.dependent and tiers.UTTERANCES.search(fold(t.kind))]
        or [tier for tier in group if not tier.dependent]
        or [tier for tier in group if tiers.WORDS.search(fold(tier.name))]
    )


def _people(chosen: list[ElanTier]) -> list[str]:
    return sorted({fold(t.participant): t.participant for t in chosen if t.participant}.values())


def _others(every: list[ElanTier], chosen: list[ElanTier]) -> list[tiers.Interval]:
    """The speech of the participants who were not chosen."""
    people = {tier.participant for tier in chosen}
    theirs = choose([tier for tier in every if tier.participant not in (*people, "")], [], "")
    return [interval for tier in theirs for interval in tier.intervals]


def _choices(every: list[ElanTier], participant: str) -> str:
    people = sorted({tier.participant for tier in every} - {""})
    if participant and fold(participant) not in map(fold, people):
        return f"No tier is {participant}'s. Choose one of {people} with --participant."
    return f"Choose among {[tier.name for tier in every]} with --tier."


def _usual_rule(tier: ElanTier, chosen: int) -> str:
    if tier.participant:
        return "participant"
    return "tier" if chosen > 1 else "file"


def _tier(tier: ElanTier, rule: str, file: Path) -> tiers.Tier:
    if rule == "participant":
        speaker = tier.participant
    elif rule == "tier":
        speaker = tier.name.rpartition("@")[2].strip() or file.stem  # as in tx@ann
    else:
        speaker = finding.speaker(rule, file)
    language = tier.language if languages.named(tier.language) else None
    cells = {"speaker": speaker, "language": language or ""}
    return tiers.Tier(tier.name, tiers.utterances(tier.name, tier.intervals, language), cells)


def _recordings(
    source: Path, audio: Path | None, documents: dict[Path, Document]
) -> dict[Path, list[Path]]:
    """The linked files where the links say, or else by their names, or else by the file's own."""
    if audio and audio.is_file() and source.is_file():
        return {source: [audio]}
    files, found = finding.recordings(source, audio), {}
    by_stem = defaultdict(list)
    for file in files:
        by_stem[file.stem.lower()].append(file)
    own_name = finding.pair({path: path.stem for path in documents}, files)
    for path, document in documents.items():
        for is_video in (False, True):
            own = {
                file
                for link in document.links
                if link.is_video == is_video
                for file in _linked(path, link, by_stem[link.path.stem.lower()], not audio)
            }
            if own:
                found[path] = sorted(own)
                break
    return own_name | found


def _linked(path: Path, link: Link, namesakes: list[Path], in_place: bool) -> list[Path]:
    beside = Path(os.path.normpath(path.parent / link.path))
    if in_place and paths.is_file(beside):
        return [beside]
    return finding.pair({path: link.path.stem}, namesakes)[path]


def _origins(links: list[Link], file: Path) -> set[float]:
    """Those of the links that could be the recording, which may have been converted or renamed."""
    named = [link for link in links if link.path.name.lower() == file.name.lower()]
    converted = [link for link in links if link.path.stem.lower() == file.stem.lower()]
    return {link.origin for link in named or converted or links} or {0.0}
