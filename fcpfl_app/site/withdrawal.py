"""Honouring a withdrawal of consent: what is deleted, and what cannot be taken back."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from filelock import Timeout

from fcpfl_app.base.cache import Cache
from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import cache_root, file_name
from fcpfl_app.base.hashes import forget_hashes
from fcpfl_app.base.model_folder import MODEL, OWN_MODEL, task_of
from fcpfl_app.corpus import manifest
from fcpfl_app.corpus.manifest import Row, fold
from fcpfl_app.corpus.speakers import plain_id
from fcpfl_app.recognition import export, own_model, personal_store
from fcpfl_app.site import audit, consent, copies, ledger
from fcpfl_app.site.policy import Policy


@dataclass
class Outcome:
    rows: int  # theirs, in the manifests
    similar_ids: list[str]  # which are not withdrawn
    table_rows: int = 0  # transcripts and predictions that were deleted
    models: int = 0  # personal ones that were deleted
    learned: list[str] = field(default_factory=list)  # runs whose shared models trained on them
    may_have_learned: list[str] = field(default_factory=list)  # runs that kept no account
    learned_here: list[str] = field(default_factory=list)  # runs with this hospital's own models
    closed: list[str] = field(default_factory=list)


def withdraw(policy: Policy, speaker: str, say: Callable[[str], None]) -> Outcome:
    """It can be repeated, so one that was interrupted is finished by running it again."""
    records, person = policy.records, consent.digest(speaker)
    rows = [
        row for path in {policy.manifest, *policy.manifests.values()} for row in _rows(path, policy)
    ]
    others = [row for row in rows if row.speaker != speaker]
    similar = sorted({r.speaker for r in others if plain_id(r.speaker) == plain_id(speaker)})
    outcome, before = Outcome(len(rows) - len(others), similar), consent.read_withdrawn(records)
    folders = sorted(path for path in (records / "runs").glob("*") if path.is_dir())
    if not (
        outcome.rows
        or person in before.people
        or any(person in account.enrolled for account in ledger.accounts(records))
        or any(copies.has_rows(folder, speaker) for folder in folders)
    ):
        hint = f" The manifest has {similar[0]!r}." if similar else ""
        raise InputError(
            f"No speaker {speaker!r} is in {policy.manifest} or in any run, so nothing was "
            f"changed.{hint} Give the id exactly as the manifest has it."
        )
    spelling = [] if similar else [consent.digest(plain_id(speaker))]
    listed = before.model_copy(
        update={
            "people": sorted({*before.people, person}),
            "spellings": sorted({*before.spellings, *spelling}),
        }
    )
    _close_runs(policy, listed, person, outcome)  # first, since the node then drops their speech
    lock = consent.speech_in_use(records)
    try:
        lock.acquire(timeout=10)
    except Timeout:
        say("Their rows are no longer used. Waiting for the node's task before deleting anything.")
        lock.acquire()
    try:
        _close_runs(policy, listed, person, outcome)  # with any that began meanwhile
        _delete(policy, speaker, listed.without(others), outcome)
        audit.record_withdrawal(policy)
    finally:
        lock.release()
    return outcome


def _rows(path: Path, policy: Policy) -> list[Row]:
    rows = manifest.read(path, None).rows
    return [row for row in rows if fold(row.site) in ("", fold(policy.site))]


def _close_runs(policy: Policy, listed: consent.Withdrawn, person: str, outcome: Outcome) -> None:
    accounts, entries = ledger.accounts(policy.records), audit.entries_in(policy.records)
    unknown = audit.runs_of_format_1(policy.records)
    shared = {entry.run for entry in entries if entry.models}
    trained = {account.run for account in accounts if person in account.trained}
    outcome.learned = sorted(trained & shared)
    outcome.may_have_learned = sorted(unknown & shared - trained)
    outcome.closed = sorted({a.run for a in accounts if person in a.enrolled} | unknown)
    now = consent.read_withdrawn(policy.records)
    joined = {name: sorted({*getattr(now, name), *values}) for name, values in listed}
    joined["runs"] = sorted({*now.runs, *outcome.closed})
    if (after := consent.Withdrawn(**joined)) != now:
        after.save(policy.records)


def _is_own(model: Path) -> bool:
    """Whether the run's exported model is one that was trained at this hospital only."""
    if not model.exists() or task_of(model) != "asr":
        return False
    return export.read_card(model).method in ("alone", "local")


def _delete(policy: Policy, speaker: str, remaining: list[Row], outcome: Outcome) -> None:
    accounts, person = ledger.accounts(policy.records), consent.digest(speaker)
    # Entries are named by hashes, and some mix speakers. The others' are simply computed again.
    for root in {cache_root(), *(Path(root) for account in accounts for root in account.caches)}:
        if root.exists():
            Cache.clear(root, policy.site)
            forget_hashes(root)
    trained = {account.run: account.trained for account in accounts}
    texts = [row.text for row in remaining]
    for run in outcome.closed:
        folder = policy.records / "runs" / file_name(run)
        outcome.table_rows += copies.delete_rows(folder, speaker)
        if run in trained and person not in trained[run]:
            continue
        own = [folder / name for name in (OWN_MODEL, personal_store.FOLDER, "parts")]
        if trained.get(run) == [person]:  # then the hospital's own models are theirs alone
            if _is_own(folder / MODEL):
                own.append(folder / MODEL)
            for path in filter(Path.exists, own):
                shutil.rmtree(path)
                outcome.models += 1
            continue
        outcome.models += personal_store.forget(folder, speaker, texts)
        outcome.models += own_model.forget(folder / OWN_MODEL, speaker, texts)
        if any(map(Path.exists, own)):
            outcome.learned_here.append(run)
