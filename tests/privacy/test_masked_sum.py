"""The masking protocol between made-up sites, through the coordinator's and the sites' own code."""

import math
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fcpfl_app.base.errors import RunError
from fcpfl_app.base.parts import SHARED, Part
from fcpfl_app.coordinator import masked_sum
from fcpfl_app.privacy import fixed_point, masks, terms
from fcpfl_app.privacy.terms import Term
from fcpfl_app.protocol.messages import GreetingReply, Request
from fcpfl_app.protocol.privacy import MaskRequest, OfferAgainRequest, UnmaskRequest
from fcpfl_app.site import masking
from fcpfl_app.site.node import Simulated

NODE = Simulated(GreetingReply(site=""), "")


class Sites:
    """Stands in for a cohort. `loses` names the replies that never reach the coordinator."""

    smallest_sum = 2

    def __init__(self, folder, own, layout, loses=()):
        self.run, self.own, self.layout, self.loses = str(folder), own, layout, set(loses)
        self.seen, self.masking = [], next(masked_sum.maskings(self, own))
        self.notes = {site: self.offer(site) for site in own}

    def key_of(self, site):
        return masks.public_text(masks.simulated_identity(site).public_key())

    def offer(self, site):
        request = Request(site=site, run=self.run, masking=self.masking)
        return masking.offer(NODE, request, self.layout, self.own[site]).body.notes

    def step(self, request):
        return masking.step(NODE, request.model_copy(update={"run": self.run}))

    def exchange(self, envelopes, kind, check):
        replies = {envelope.body.site: self.step(envelope.body) for envelope in envelopes}
        self.seen += replies.values()
        assert not any(map(check, replies.values()))
        return {s: r for s, r in replies.items() if (s, kind.wire_name) not in self.loses}

    def ask(self, requests, kind, check):
        replies = self.exchange([SimpleNamespace(body=r) for r in requests], kind, check)
        return {site: reply.body for site, reply in replies.items()}

    def total(self):
        return masked_sum.finish(self, self.masking, self.layout, self.notes)

    def mask(self, site, others):
        notes = {other: self.notes[other][site] for other in others}
        length = terms.length(self.layout)
        return self.step(MaskRequest(site=site, sum=self.masking.sum, notes=notes, length=length))


def powers_of_ten(folder, names="abcde", **options):
    own = {name: {SHARED: {"x": np.full(64, 10.0**n)}} for n, name in enumerate(names)}
    return Sites(folder, own, [Term(part=SHARED, name="x", shape=(64,), fine=False)], **options)


@settings(max_examples=15)
@given(st.integers(2, 7), st.integers(1, 5), st.booleans(), st.integers(0, 2**32 - 1))
def test_the_masked_sum_is_the_plain_one(tmp_path_factory, sites, clusters, fine, seed):
    random, parts = np.random.default_rng(seed), [Part("cluster", n) for n in range(clusters)]
    layout = [Term(part=part, name="x", shape=(3, 2), fine=fine) for part in parts]
    own = {
        f"site {number}": {
            part: {
                "x": random.normal(size=(3, 2)) * 10.0 ** random.integers(-12, 25 if fine else 6)
            }
            for part in parts
            if random.random() < 0.7
        }
        for number in range(sites)
    }
    total = Sites(tmp_path_factory.mktemp("sum"), own, layout).total()
    for term in layout:
        each = [site[term.part]["x"] for site in own.values() if term.part in site]
        each = each if len(each) > 1 else [np.zeros((3, 2))]  # one site's alone is not exposed
        exact = np.apply_along_axis(math.fsum, 0, np.array(each))
        allowed = len(each) * term.precision.rounding + 2.0**-50 * np.abs(each).sum(axis=0)
        assert (np.abs(total.parts[term.part]["x"] - exact) <= allowed).all()


@pytest.mark.parametrize("precision", [fixed_point.COARSE, fixed_point.FINE])
def test_the_largest_numbers_of_the_most_sites_do_not_wrap_and_larger_ones_are_refused(precision):
    edge = np.nextafter(precision.largest, 0) * np.array([1, -1])
    words = fixed_point.encode(edge, precision) * fixed_point.MOST_SITES
    assert fixed_point.could_be_a_sum(words, fixed_point.MOST_SITES)
    assert Fraction(fixed_point.decode(words, precision)[1]) == pytest.approx(edge[1] * 1024)
    for wrong in (precision.largest, -np.inf, np.nan):
        with pytest.raises(RunError, match="not finite, or over"):
            fixed_point.encode(np.array([0, wrong]), precision)


@pytest.mark.parametrize(
    ("loses", "expected"),
    [
        ([], 11111),
        ([("c", "Masked")], 11011),
        ([("c", "Masked"), ("a", "Offer")], 11010),
        ([("c", "Unmasked"), ("e", "Unmasked")], 11111),
    ],
)
def test_a_site_that_drops_out_costs_its_own_share_at_most(tmp_path, loses, expected):
    assert set(powers_of_ten(tmp_path, loses=loses).total().parts[SHARED]["x"]) == {expected}


@pytest.mark.parametrize("step", ["Masked", "Unmasked"])
def test_a_minority_cannot_finish_a_sum(tmp_path, step):
    with pytest.raises(RunError, match="needs 3 sites, and has 2"):
        powers_of_ten(tmp_path, loses=[(site, step) for site in "abc"]).total()


def test_a_late_reply_reveals_nothing_and_no_mask_is_used_twice(tmp_path):
    sites = powers_of_ten(tmp_path, "abc", loses=[("c", "Masked")])
    sites.total()
    masked = [reply for reply in sites.seen if reply.parts]
    vectors = [reply.parts[SHARED]["masked"] for reply in masked]
    first = sum(vectors[:3])  # with c's, which came late after all
    assert not fixed_point.could_be_a_sum(first, 3)
    assert len({int(word) for vector in vectors for word in vector}) == 5 * 65

    def unmask(site):
        shares = {r.body.site: r.body.shares[site] for r in masked[:3] if r.body.site != site}
        return sites.step(UnmaskRequest(site=site, sum=sites.masking.sum, shares=shares))

    for site in "ab":
        with pytest.raises(masking.MaskingError, match="already unmasked"):
            unmask(site)
    assert len(unmask("c").body.shares) == 3  # one share of each seed, where two are needed


def test_a_site_masks_once_and_never_for_a_minority_of_its_first_cohort(tmp_path):
    sites = powers_of_ten(tmp_path)
    with pytest.raises(masking.MaskingError, match="hide too little"):
        sites.mask("a", "")
    sites.mask("a", "bcde")
    with pytest.raises(masking.MaskingError, match="never used twice"):
        sites.mask("a", "bcd")
    sites.step(OfferAgainRequest(site="a", sum=sites.masking.sum))
    with pytest.raises(masking.MaskingError, match="hide too little"):
        sites.mask("a", "b")


def test_sites_that_were_told_of_different_cohorts_do_not_unmask(tmp_path):
    sites = powers_of_ten(tmp_path, "abc")
    sites.mask("a", "b")
    shares = {"b": sites.mask("b", "ac").body.shares["a"]}
    with pytest.raises(masking.MaskingError, match="claims to come from 'b'"):
        sites.step(UnmaskRequest(site="a", sum=sites.masking.sum, shares=shares))


def test_a_note_that_the_coordinator_changed_is_refused(tmp_path):
    sites = powers_of_ten(tmp_path, "abc")
    sites.notes["b"]["a"] = sites.notes["c"]["a"]
    with pytest.raises(masking.MaskingError, match="claims to come from 'b'"):
        sites.mask("a", "bc")


def test_a_mask_that_does_not_cancel_is_noticed(tmp_path, monkeypatch):
    sites = powers_of_ten(tmp_path, "abc")
    monkeypatch.setattr(masks, "combine", lambda shares, names: bytes(16))
    with pytest.raises(RunError, match="did not cancel"):
        sites.total()
