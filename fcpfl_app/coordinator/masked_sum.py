"""The coordinator's side of a masked sum. It passes sealed notes on, and adds up what comes."""

import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fcpfl_app.base.errors import RunError
from fcpfl_app.base.parts import SHARED
from fcpfl_app.coordinator import waves
from fcpfl_app.coordinator.cohort import Cohort
from fcpfl_app.privacy import masks, terms
from fcpfl_app.privacy.fixed_point import Words
from fcpfl_app.privacy.terms import Term
from fcpfl_app.protocol.messages import Envelope, Masking, Parts, Request
from fcpfl_app.protocol.privacy import (
    MaskReply,
    MaskRequest,
    OfferAgainRequest,
    OfferReply,
    UnmaskReply,
    UnmaskRequest,
)

Sealed = dict[str, dict[str, str]]  # by sender, and then by reader


@dataclass(frozen=True)
class Total:
    parts: Parts
    sites: list[str]  # whose terms are in it


def maskings(cohort: Cohort, sites: Collection[str]) -> Iterator[Masking]:
    """For sums that are open at once. A site deletes its terms of any earlier batch."""
    batch, roster = uuid.uuid4().hex, {site: cohort.key_of(site) for site in sorted(sites)}
    _check_size(cohort, sites, 0)
    return (Masking(sum=f"{batch}-{number}", roster=roster) for number in range(10**6))


def _check_size(cohort: Cohort, sites: Collection[str], threshold: int) -> None:
    if len(sites) < (needed := max(cohort.smallest_sum, threshold)):
        raise RunError(
            f"A masked sum needs {needed} sites, and has {len(sites)} with something to add. "
            "Resume when more are back, or start a new run with secure-aggregation = false."
        )


def offer_fault(masking: Masking, reply: Envelope[OfferReply]) -> str | None:
    whole = reply.body.notes.keys() == masking.roster.keys() - {reply.body.site}
    return None if whole else "notes for other sites than those of the sum"


def total(cohort: Cohort, envelopes: Sequence[Envelope[Request]]) -> Total:
    """The sum of the replies to one question, which each of these sites is asked."""
    masking = next(maskings(cohort, [envelope.body.site for envelope in envelopes]))
    asked = (Envelope(e.body.model_copy(update={"masking": masking}), e.parts) for e in envelopes)
    offers = cohort.exchange(asked, OfferReply, partial(offer_fault, masking))
    notes = {site: reply.body.notes for site, reply in offers.items()}
    return finish(cohort, masking, envelopes[0].body.terms(envelopes[0].parts), notes)


def finish(cohort: Cohort, masking: Masking, layout: list[Term], notes: Sealed) -> Total:
    """From the sites' offers to their sum, in two exchanges unless a site drops out."""
    threshold = masks.threshold_for(len(notes))
    while True:
        _check_size(cohort, notes, threshold)
        words, shares = _add_masked(cohort, masking, terms.length(layout), notes)
        if len(shares) == len(notes):
            break
        # No private mask of this attempt is ever opened, so a late reply to it stays unreadable.
        again = [OfferAgainRequest(site=site, sum=masking.sum) for site in shares]
        offers = cohort.ask(again, OfferReply, partial(offer_fault, masking))
        notes = {site: reply.notes for site, reply in offers.items()}
    for seed in _private_seeds(cohort, masking, shares, threshold):
        words -= masks.private_mask(seed, len(words))
    return Total(terms.decode(layout, words, len(shares)), sorted(shares))


def _for(site: str, sealed: Mapping[str, Mapping[str, str]]) -> dict[str, str]:
    return {sender: by_reader[site] for sender, by_reader in sealed.items() if sender != site}


def _add_masked(
    cohort: Cohort, masking: Masking, length: int, notes: Sealed
) -> tuple[Words, Sealed]:
    def fault(reply: Envelope[MaskReply]) -> str | None:
        vector = reply.parts.get(SHARED, {}).get(MaskRequest.array, np.empty(0))
        sound = (vector.shape, vector.dtype.name) == ((length,), "int64")
        whole = reply.body.shares.keys() == notes.keys() - {reply.body.site}
        return None if sound and whole else "a masked term that is misshapen"

    words, shares, sites = np.zeros(length, np.int64), Sealed(), sorted(notes)
    at_once = max(waves.smallest_wave(), waves.IN_FLIGHT_BYTES // words.nbytes)
    for first in range(0, len(sites), at_once):
        requests = (
            Envelope(MaskRequest(site=s, sum=masking.sum, notes=_for(s, notes), length=length))
            for s in sites[first : first + at_once]
        )
        for site, reply in cohort.exchange(requests, MaskReply, fault).items():
            words += reply.parts[SHARED][MaskRequest.array].view(np.int64)
            shares[site] = reply.body.shares
    return words, shares


def _private_seeds(cohort: Cohort, masking: Masking, sealed: Sealed, threshold: int) -> list[bytes]:
    """A site that drops out now is still in the sum, since the others hold its seed's shares."""

    def fault(reply: Envelope[UnmaskReply]) -> str | None:
        return None if reply.body.shares.keys() == sealed.keys() else "too few shares"

    requests = [UnmaskRequest(site=s, sum=masking.sum, shares=_for(s, sealed)) for s in sealed]
    opened = cohort.ask(requests, UnmaskReply, fault)
    if len(opened) < threshold:
        raise RunError(
            f"Unmasking a sum needs {threshold} sites, and has {len(opened)}. Resume when more "
            "are back."
        )
    holders = list(opened)[:threshold]
    return [
        masks.combine({h: bytes.fromhex(opened[h].shares[site]) for h in holders}, sealed)
        for site in sealed
    ]
