"""Asking the sites to score one shared model, and checking any score that comes back."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

from fcpfl_app.base.parts import SHARED
from fcpfl_app.base.values import Weights
from fcpfl_app.coordinator.cohort import Cohort
from fcpfl_app.coordinator.recognition.plans import Plan
from fcpfl_app.protocol.messages import Envelope
from fcpfl_app.protocol.recognition import ErrorSums, EvaluateReply, EvaluateRequest
from fcpfl_app.recognition.layout import Layout
from fcpfl_app.speech.decoder_spec import DecoderSpec


def of_one_model(
    cohort: Cohort,
    plan: Plan,
    trial: str,
    weights: Weights | None,
    split: Literal["dev", "test"],
    decoders: Sequence[DecoderSpec],
) -> dict[str, EvaluateReply]:
    """With no `weights`, the pre-trained model's. Decoders after the first are alternatives."""
    requests = (
        EvaluateRequest(
            site=site,
            spec=plan.spec,
            layout=Layout(),
            trial=trial,
            networks=[0],
            split=split,
            groupings=plan.groupings if split == "test" else [],
            pretrained=weights is None,
            decoder=decoders[0],
            alternatives=list(decoders[1:]),
        )
        for site in cohort.names
    )
    envelopes = (Envelope(r, {} if weights is None else {SHARED: weights}) for r in requests)
    replies = cohort.exchange(envelopes, EvaluateReply, partial(fault, split, decoders))
    return {site: reply.body for site, reply in replies.items()}


def fault(
    split: str, decoders: Sequence[DecoderSpec], reply: Envelope[EvaluateReply]
) -> str | None:
    """Each decoder that was asked for must have a count, and all of the same words."""
    body, with_greedy = reply.body, split == "test" and decoders[0].kind != "greedy"
    due = (len(decoders) - 1, with_greedy) if body.total else (0, False)
    words = {counts.words for counts in (body.total, body.greedy, *body.alternatives) if counts}
    sound = (len(body.alternatives), body.greedy is not None) == due and len(words) <= 1
    if body.prompts:
        parts = ErrorSums.total(body.prompts.values())
        sound = sound and parts == body.sums
    return None if sound else "other scores than it was asked for"
