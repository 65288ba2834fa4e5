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
from fcpfl_app.site import audit, consent, copies, ledger, masking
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


@dataclass(frozen=True)
class _Person:
    speaker: str
    any_spelling: bool  # unless a manifest has a similar id, which may be someone else's

    def has_mark(self, mark: str) -> bool:
        own = consent.mark(self.speaker)
        return mark == own or (self.any_spelling and mark.split("/")[1] == own.split("/")[1])

    def has_id(self, speaker: str) -> bool:
        return self.has_mark(consent.mark(speaker))


def withdraw(policy: Policy, speaker: str, say: Callable[[str], None]) -> Outcome:
    """It can be repeated, so one that was interrupted is finished by running it again."""
    rows, before = _rows(policy, say), consent.read_withdrawn(policy.records)
    others = [row for row in rows if row.speaker != speaker]
    similar = sorted({r.speaker for r in others if plain_id(r.speaker) == plain_id(speaker)})
    person, outcome = _Person(speaker, not similar), Outcome(len(rows) - len(others), similar)
    enrolled = (mark for account in ledger.accounts(policy.records) for mark in account.enrolled)
    if not (
        outcome.rows
        or consent.digest(speaker) in before.people
        or any(map(person.has_mark, enrolled))
        or any(copies.has_rows(folder, person.has_id) for folder in _runs(policy))
    ):
        hint = f" The manifest has {similar[0]!r}." if similar else ""
        raise InputError(
            f"No speaker {speaker!r} is in {policy.manifest} or in any run, so nothing was "
            f"changed.{hint} Give the id exactly as the manifest has it."
        )
    _list(policy, person, outcome)  # first, since the node then drops their speech
    lock = consent.speech_in_use(policy.records)
    try:
        lock.acquire(timeout=10)
    except Timeout:
        say("Their rows are no longer used. Waiting for the node's task before deleting anything.")
        lock.acquire()
    try:
        withdrawn = _list(policy, person, outcome)  # with any run that began meanwhile
        _delete(policy, person, [row.text for row in withdrawn.without(others)], outcome)
        audit.record_withdrawal(policy)
    finally:
        lock.release()
    return outcome


def _rows(policy: Policy, say: Callable[[str], None]) -> list[Row]:
    rows = []
    for path in dict.fromkeys([policy.manifest, *policy.manifests.values()]):
        if path.exists():
            rows += manifest.read(path, None, labelled=False).rows
        else:
            say(f"Warning: {path} is gone, so all phrases that were learned from it are deleted.")
    return [row for row in rows if fold(row.site) in ("", fold(policy.site))]


def _runs(policy: Policy) -> list[Path]:
    return sorted((policy.records / "runs").glob("*/"))


def _list(policy: Policy, person: _Person, outcome: Outcome) -> consent.Withdrawn:
    """Put them on the list, with the runs that have used their speech or may have."""
    accounts, old = ledger.accounts(policy.records), audit.runs_of_format_1(policy.records)
    named = {file_name(run) for run in (*old, *(account.run for account in accounts))}
    unknown = old | {folder.name for folder in _runs(policy) if folder.name not in named}
    outcome.learned = [a.run for a in accounts if a.sent and any(map(person.has_mark, a.trained))]
    outcome.may_have_learned = sorted(unknown - set(outcome.learned))
    used = {a.run for a in accounts if any(map(person.has_mark, a.enrolled))}
    outcome.closed, now = sorted(used | unknown), consent.read_withdrawn(policy.records)
    spelling = [consent.digest(plain_id(person.speaker))] * person.any_spelling
    after = consent.Withdrawn(
        people=sorted({*now.people, consent.digest(person.speaker)}),
        spellings=sorted({*now.spellings, *spelling}),
        runs=sorted({*now.runs, *outcome.closed}),
    )
    if after != now:
        after.save(policy.records)
    return after


def _delete(policy: Policy, person: _Person, texts: list[str], outcome: Outcome) -> None:
    """`texts` are what the other patients said."""
    accounts = ledger.accounts(policy.records)
    # Entries are named by hashes, and some mix speakers. The others' are simply computed again.
    for root in {cache_root(), *(Path(root) for account in accounts for root in account.caches)}:
        Cache.clear(root)
        forget_hashes(root)
    trained = {a.run: a.trained for a in accounts if a.run not in outcome.may_have_learned}
    for run in outcome.closed:
        folder = policy.records / "runs" / file_name(run)
        for path in [
            *sorted(folder.rglob(".*.part"), reverse=True),
            *folder.glob(masking.FOLDER),
        ]:  # of unfinished work
            _remove(path)
        if (folder / copies.ERRORS).exists():  # even its totals quote them
            _remove(folder / copies.ERRORS)
        outcome.table_rows += copies.delete_rows(folder, person.has_id)
        theirs = [person.has_mark(mark) for mark in trained.get(run, [])]
        if run in trained and not any(theirs):
            continue
        own = [folder / name for name in (OWN_MODEL, personal_store.FOLDER, "parts")]
        if theirs and all(theirs):  # then the hospital's own models are theirs alone
            for path in filter(Path.exists, own + [folder / MODEL] * _is_own(folder / MODEL)):
                _remove(path)
                outcome.models += 1
            continue
        outcome.models += personal_store.forget(folder, person.has_id, texts)
        outcome.models += own_model.forget(folder / OWN_MODEL, person.has_id, texts)
        if any(map(Path.exists, own)):
            outcome.learned_here.append(run)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()


def _is_own(model: Path) -> bool:
    """Whether the run's exported model is one that was trained at this hospital only."""
    if not model.exists() or task_of(model) != "asr":
        return False
    return export.read_card(model).method in ("alone", "local")
