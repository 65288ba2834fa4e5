"""A site's three steps in a masked sum: offer, mask and unmask.

Its term waits on disk between the steps. A set of keys masks it once, and it is deleted before any
share of a private mask leaves, so that the site helps to unmask only one sum that has it.
"""

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from fcpfl_app.base.files import atomic_folder, read_versioned, write_versioned
from fcpfl_app.base.parts import SHARED, Part
from fcpfl_app.base.values import Value
from fcpfl_app.privacy import masks, terms
from fcpfl_app.privacy.terms import Term
from fcpfl_app.protocol.messages import Envelope, Masking, Parts, Reply, Request
from fcpfl_app.protocol.privacy import (
    MaskReply,
    MaskRequest,
    OfferAgainRequest,
    OfferReply,
    SumRequest,
    UnmaskReply,
    UnmaskRequest,
)
from fcpfl_app.site.node import Node
from fcpfl_app.site.policy import PolicyError

FOLDER, _STATE, _WORDS, _FORMAT = ".sums", "state.json", "words", 1


class MaskingError(PolicyError):
    """A step would weaken the masks, or does not follow from the one before."""


class _Note(Value):
    """What a site tells the others, and not the coordinator."""

    key: str
    smallest: int
    gives: str  # "1" or "0" for each part, so that a note's length shows nothing


class _State(Value):
    masking: Masking
    layout: list[Term]
    parts: list[Part]
    note: _Note
    key: str  # private
    threshold: int = 0  # it never falls from one attempt to the next
    eligible: list[str]  # and the cohort never gains a site
    cohort: dict[str, _Note] = {}  # empty until the keys are used
    own_share: str = ""


def _folder(node: Node, request: Request, name: str) -> Path:
    return node.folder_for(request) / FOLDER / name


def _save(folder: Path, state: _State, **changes: Any) -> _State:
    state = state.model_copy(update=changes)
    write_versioned(folder / _STATE, _FORMAT, state.model_dump(mode="json"))
    return state


@contextmanager
def _from(peer: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise MaskingError(f"What claims to come from {peer!r} is refused: {error}.") from error


def check_roster(node: Node, site: str, masking: Masking) -> None:
    """Before any work. A key that only the coordinator vouches for may be the coordinator's."""
    for name, key in masking.roster.items():
        if not node.trusts(site, name, key):
            raise MaskingError(
                f"The coordinator gave a key for {name!r} that this hospital has not pinned. Ask "
                "that hospital for its fingerprint, and give it to fcpfl deploy pin."
            )
    if site not in masking.roster or len(masking.roster) < node.min_cohort:
        raise MaskingError(
            f"The policy's min-cohort asks for {node.min_cohort} hospitals in a sum."
        )


def offer(node: Node, request: Request, layout: list[Term], own: Parts) -> Envelope[Reply]:
    """`own` is this site's term, which stays here for now."""
    assert request.masking
    words, parts = terms.encode(layout, own), list(dict.fromkeys(term.part for term in layout))
    gives = "".join("01"[any(a.any() for a in own.get(part, {}).values())] for part in parts)
    folder, batch = _folder(node, request, request.masking.sum), request.masking.sum.split("-")[0]
    for stale in folder.parent.glob("*"):
        if not stale.name.startswith(batch):
            shutil.rmtree(stale)
    key = masks.new_key()
    note = _Note(key=masks.public_of(key), smallest=node.min_cohort, gives=gives)
    state = _State(
        masking=request.masking,
        layout=layout,
        parts=parts,
        note=note,
        key=key,
        eligible=list(request.masking.roster),
    )
    with atomic_folder(folder) as new:
        new.chmod(0o700)
        words.tofile(new / _WORDS)
        _save(new, state)
    return _offered(node, request.site, state)


def _note_key(node: Node, site: str, state: _State, sender: str, reader: str) -> bytes:
    roster = state.masking.roster
    secret = masks.lasting_secret(node.identity(site), roster[reader if sender == site else sender])
    return masks.derive(secret, "note", state.masking.sum, roster, sender, reader)


def _offered(node: Node, site: str, state: _State) -> Envelope[Reply]:
    content = state.note.model_dump_json().encode()
    notes = {
        peer: masks.seal(_note_key(node, site, state, site, peer), content)
        for peer in state.masking.roster.keys() - {site}
    }
    return Envelope(OfferReply(site=site, notes=notes))


def step(node: Node, request: SumRequest) -> Envelope[Reply]:
    if not (folder := _folder(node, request, request.sum)).exists():
        raise MaskingError("This hospital has no term for that sum, or has already unmasked it.")
    state = _State.model_validate(read_versioned(folder / _STATE, _FORMAT))
    match request:
        case OfferAgainRequest():
            key = masks.new_key()
            note = state.note.model_copy(update={"key": masks.public_of(key)})
            state = _save(folder, state, key=key, note=note, cohort={}, own_share="")
            return _offered(node, request.site, state)
        case MaskRequest() if not state.cohort:
            return _mask(node, request, folder, state)
        case UnmaskRequest() if state.cohort:
            return _unmask(request, folder, state)
    raise MaskingError(f"{request.wire_name} is out of turn, and masks are never used twice.")


def _pair_key(state: _State, peer: str, *purpose: str) -> bytes:
    """With the whole cohort in it, so masks cancel only among sites that were told the same."""
    cohort = {name: note.model_dump() for name, note in state.cohort.items()}
    secret = masks.passing_secret(state.key, state.cohort[peer].key)
    return masks.derive(secret, *purpose, json.dumps(cohort, sort_keys=True))


def _mask(node: Node, request: MaskRequest, folder: Path, state: _State) -> Envelope[Reply]:
    site, cohort = request.site, {request.site: state.note}
    for peer, sealed in request.notes.items():
        with _from(peer):
            if peer == site or peer not in state.eligible:
                raise ValueError("it is not another hospital of this sum")
            content = masks.unseal(_note_key(node, site, state, peer, site), sealed)
            cohort[peer] = _Note.model_validate_json(content)
            if len(cohort[peer].gives) != len(state.parts):
                raise ValueError("it was asked for other parts")
    smallest = max(note.smallest for note in cohort.values())
    threshold = max(state.threshold, masks.threshold_for(len(cohort)))
    if len(cohort) < max(smallest, threshold):
        raise MaskingError(f"A sum over {len(cohort)} hospitals would hide too little.")
    seed = os.urandom(masks.SEED_BYTES)
    shares = masks.split(seed, threshold, cohort)
    state = _save(
        folder,
        state,
        cohort=cohort,
        eligible=list(cohort),
        threshold=threshold,
        own_share=shares[site].hex(),
    )
    words = _without_lonely_parts(np.fromfile(folder / _WORDS, np.int64), state, smallest)
    pairs = {peer: _pair_key(state, peer, "mask") for peer in request.notes}
    sealed_shares = {
        peer: masks.seal(_pair_key(state, peer, "share from", site), shares[peer]) for peer in pairs
    }
    vector: Any = masks.masked(words, seed, site, pairs)
    return Envelope(MaskReply(site=site, shares=sealed_shares), {SHARED: {request.array: vector}})


def _without_lonely_parts(words: Any, state: _State, smallest: int) -> Any:
    """A part that one site alone gives would be that site's update, however it was masked."""
    givers: Mapping[Part, int] = {
        part: sum(note.gives[index] == "1" for note in state.cohort.values())
        for index, part in enumerate(state.parts)
    }
    at = 0
    for term in state.layout:
        if givers[term.part] < smallest:
            words[at : at + term.words] = 0
        at += term.words
    return words


def _unmask(request: UnmaskRequest, folder: Path, state: _State) -> Envelope[Reply]:
    site, opened = request.site, {request.site: state.own_share}
    if request.shares.keys() != state.cohort.keys() - {site}:
        raise MaskingError("Only a sum with every hospital of its cohort may be unmasked.")
    for peer, sealed in request.shares.items():
        with _from(peer):
            opened[peer] = masks.unseal(_pair_key(state, peer, "share from", peer), sealed).hex()
    shutil.rmtree(folder)
    return Envelope(UnmaskReply(site=site, shares=opened))
