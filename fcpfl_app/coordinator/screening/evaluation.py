"""Asking the sites to finish and score the candidates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from fcpfl_app.base.values import Weights
from fcpfl_app.base.weights import size_of
from fcpfl_app.coordinator.screening.members import Members, loads
from fcpfl_app.corpus.groups import Grouping
from fcpfl_app.metrics.clinical import ClinicalScores
from fcpfl_app.metrics.counts import DRAWS
from fcpfl_app.metrics.regression import RegressionScores
from fcpfl_app.protocol.messages import Envelope
from fcpfl_app.protocol.screening import (
    Candidate,
    EvaluateClassifiersReply,
    EvaluateClassifiersRequest,
    Scores,
    model_part,
)
from fcpfl_app.screening.table import TEST


@dataclass(frozen=True)
class Outcome:
    candidate: Candidate
    model: Weights | None  # the shared one, of the first seed and fold
    scores: dict[str, Scores] = field(default_factory=dict)  # by site, as are the next two
    importance: dict[str, list[float]] = field(default_factory=dict)
    clinical: dict[str, ClinicalScores] = field(default_factory=dict)


def evaluate(
    members: Members,
    candidates: Sequence[Candidate],
    models: Sequence[Weights],
    groupings: Sequence[Grouping] = (),
) -> list[Outcome]:
    """A candidate that was trained without a site is scored at that site alone."""

    def used_by(index: int) -> list[int]:
        candidate = candidates[index]
        return [*(at for by_fold in candidate.models for at in by_fold), *candidate.fold_models]

    def request(site: str, load: list[int]) -> Envelope[EvaluateClassifiersRequest]:
        own = {i: candidates[i] for i in load if candidates[i].without in (0, members.place(site))}
        arrays = {model_part(at): models[at] for index in own for at in used_by(index)}
        body = EvaluateClassifiersRequest(
            site=site, spec=members.spec, candidates=own, groupings=list(groupings)
        )
        return Envelope(body, arrays | members.scalers_for(own.values()))

    outcomes = [Outcome(c, models[c.models[0][0]] if c.models else None) for c in candidates]
    for load in loads(
        range(len(candidates)), lambda i: sum(size_of(models[s]) for s in used_by(i))
    ):
        asked = {site: request(site, load) for site in members.cohort.names}
        fault = partial(_fault, {site: envelope.body for site, envelope in asked.items()})
        replies = members.cohort.exchange(asked.values(), EvaluateClassifiersReply, fault)
        for site, reply in replies.items():
            for name in ("scores", "importance", "clinical"):
                for index, found in getattr(reply.body, name).items():
                    getattr(outcomes[index], name)[site] = found
    return outcomes


def are_whole(scores: Scores, seeds: int, *, scored: bool, on_test: bool) -> bool:
    """`scored` is whether the run predicts a score."""
    if isinstance(scores, RegressionScores):
        errors = scores.squared_error, scores.absolute_error
        lengths = {len(m.by_seed) for m in (*errors, scores.correlation) if m} | {len(scores.rmse)}
        return scored and lengths == {seeds} and (not on_test or all(errors))
    spread = len(scores.draws) == DRAWS and scores.speakers > 0
    return not scored and len(scores.macro_f1) == seeds and (not on_test or spread)


def _fault(
    requests: Mapping[str, EvaluateClassifiersRequest], envelope: Envelope[EvaluateClassifiersReply]
) -> str | None:
    reply, request = envelope.body, requests[envelope.body.site]
    asked, scored = request.candidates, bool(request.spec.target)
    sound = {*reply.importance, *reply.clinical} <= reply.scores.keys() <= asked.keys() and all(
        are_whole(found, len(asked[i].seeds), scored=scored, on_test=asked[i].folds == [TEST])
        for i, found in reply.scores.items()
    )
    return None if sound else "scores that do not fit the task"
