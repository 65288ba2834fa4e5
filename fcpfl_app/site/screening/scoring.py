"""Finishing and scoring models at the site. Predictions stay here."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fcpfl_app.base import seeds
from fcpfl_app.base.model_folder import OWN_MODEL
from fcpfl_app.base.values import Floats, Weights
from fcpfl_app.corpus.summary import resampling_secret
from fcpfl_app.metrics import classification, clinical, regression
from fcpfl_app.protocol.messages import Parts
from fcpfl_app.protocol.screening import (
    Candidate,
    EvaluateClassifiersReply,
    EvaluateClassifiersRequest,
    Scores,
    ScreeningSpec,
    model_part,
)
from fcpfl_app.recognition.personal_store import write_notice
from fcpfl_app.screening import calibration, export, references, scaling
from fcpfl_app.screening.cases import Integers, softmax
from fcpfl_app.screening.importance import importance
from fcpfl_app.screening.learners import LEARNERS, train_alone
from fcpfl_app.screening.table import TEST, Table
from fcpfl_app.site import copies
from fcpfl_app.site.screening.data import SiteData
from fcpfl_app.site.screening.margins import held_out


def _truth(data: SiteData, spec: ScreeningSpec) -> tuple[NDArray[Any], Integers]:
    """The test rows' labels or scores, and their speakers."""
    rows = [utterance.row for utterance in data.rows.splits["test"]]
    truth = [row.score if spec.target else spec.labels.index(row.label) for row in rows]
    return np.array(truth), np.unique([row.speaker for row in rows], return_inverse=True)[1]


def tested(data: SiteData, spec: ScreeningSpec, by_seed: Sequence[NDArray[Any]]) -> Scores:
    (truth, speakers), secret = _truth(data, spec), resampling_secret(data.rows.splits["test"])
    if spec.target:
        return regression.tested(truth, by_seed, speakers, secret)
    enough = data.node.minimum.met
    return classification.tested(truth, by_seed, speakers, spec.outputs, secret, enough)


def evaluate(
    request: EvaluateClassifiersRequest, data: SiteData, parts: Parts
) -> EvaluateClassifiersReply:
    scores, importances, measures = {}, {}, {}
    for index, candidate in request.candidates.items():
        table = data.table(candidate.features)
        alone = candidate.paradigm == "local"
        if not len(table.labels) or (alone and not table.training(TEST).any()):
            continue
        finished = _Finished(request, data, parts, candidate, table)
        if candidate.keep:
            finished.keep()
        if found := finished.scores():
            scores[index] = found
            if candidate.explain:
                importances[index], measures[index] = finished.importance(), finished.clinical()
    return EvaluateClassifiersReply(
        site=request.site, scores=scores, importance=importances, clinical=measures
    )


@dataclass(frozen=True)
class _Finished:
    """One candidate, with whatever training is left to this site."""

    request: EvaluateClassifiersRequest
    data: SiteData
    parts: Parts
    candidate: Candidate
    table: Table

    @property
    def _spec(self) -> ScreeningSpec:
        return self.request.spec

    @cached_property
    def _scaler(self) -> Weights:
        if self.candidate.paradigm != "local":
            return self.parts[self.candidate.scaler]
        return scaling.fit([self.table.moments(self.candidate.features, self._spec.outputs)])

    def _trained(self, seed: int, folds: Sequence[int], shared: list[int]) -> dict[int, Weights]:
        settings, outputs, found = self.candidate.settings, self._spec.outputs, {}
        learner = LEARNERS[settings.model]
        for place, fold in enumerate(folds):
            cases = self.table.cases(self.table.training(fold), self._scaler, outputs)
            if self.candidate.paradigm == "local":
                model = learner.start(settings, cases.values.shape[1], outputs, seed)
                steps = sum(learner.steps_in_round(settings, n) for n in range(settings.rounds))
            else:
                model, steps = self.parts[model_part(shared[place])], settings.personal_steps
            own_seed = seeds.derive(seed, self.request.site, fold)
            found[fold] = train_alone(model, cases, settings, steps, own_seed)
        return found

    @cached_property
    def _models(self) -> list[dict[int, Weights]]:
        """By seed and fold."""
        candidate, found = self.candidate, list[dict[int, Weights]]()
        for repeat, seed in enumerate(candidate.seeds):
            shared = candidate.models[repeat] if candidate.models else []
            alike = found and candidate.settings.by_histograms
            found.append(found[0] if alike else self._trained(seed, candidate.folds, shared))
        return found

    def _held_out(self, by_fold: dict[int, Weights]) -> tuple[Integers, Floats]:
        kind = self.candidate.settings.model
        return held_out(self.table, kind, by_fold, self._scaler, self._spec.outputs)

    def scores(self) -> Scores | None:
        """Folds are pooled before scoring, since one alone may hold too few speakers."""
        table, spec = self.table, self._spec
        scored = np.any([table.scored(fold) for fold in self.candidate.folds], axis=0)
        if not self.data.node.minimum.met(table.people(scored)):
            return None
        (rows, *_), margins = zip(*map(self._held_out, self._models), strict=True)
        by_seed: list[NDArray[Any]] = [
            scaling.as_scores(self._scaler, own) if spec.target else own.argmax(axis=1)
            for own in margins
        ]
        if self.candidate.folds == [TEST]:
            return tested(self.data, spec, by_seed)
        if spec.target:
            return regression.cross_validated(table.scores[rows], by_seed)
        return classification.cross_validated(table.labels[rows], by_seed, spec.outputs)

    @cached_property
    def _calibration(self) -> calibration.Calibration | None:
        candidate, outputs = self.candidate, self._spec.outputs
        if candidate.calibration or not (candidate.calibrate and self.table.training(TEST).any()):
            return candidate.calibration
        folds = range(self._spec.folds)
        rows, margins = self._held_out(
            self._trained(candidate.seeds[0], folds, candidate.fold_models)
        )
        labels = self.table.labels[rows]
        sums = partial(calibration.derivatives, margins=margins, labels=labels)
        return calibration.fit(sums, np.bincount(labels, None, outputs).astype(float))

    @cached_property
    def _answers(self) -> clinical.Answers:
        """Of the first seed's model, which is the one that is exported or kept."""
        margins = self._held_out(self._models[0])[1]
        if self._spec.target:
            votes = chances = scaling.as_scores(self._scaler, margins)[:, None]
        else:
            votes = softmax(margins)
            chances = self._calibration.apply(margins) if self._calibration else votes
        return clinical.Answers(*_truth(self.data, self._spec), votes, chances)

    def importance(self) -> list[float]:
        outputs, learner = self._spec.outputs, LEARNERS[self.candidate.settings.model]
        cases = self.table.cases(self.table.scored(TEST), self._scaler, outputs)
        return importance(partial(learner.margins, self._models[0][TEST], classes=outputs), cases)

    def clinical(self) -> clinical.ClinicalScores:
        node, test = self.data.node, self.data.rows.splits["test"]
        groups = {
            grouping.column: [references.group_of(grouping, u.row) for u in test]
            for grouping in self.request.groupings
            if node.allows(grouping) and grouping.column in test[0].row.others
        }
        edges = None
        if self._spec.target:  # the shared scale, so that every site's ranges are the same
            edges = scaling.as_scores(
                self.parts[self.candidate.scaler], clinical.SCORE_EDGES[:, None]
            )
        thresholds = self._calibration.thresholds if self._calibration else None
        examiner = clinical.Examiner(resampling_secret(test), node.minimum.met, thresholds)
        return examiner.scores(self._answers, groups, edges)

    def keep(self) -> None:
        data, candidate, test = self.data, self.candidate, self.data.rows.splits["test"]
        synthetic = any(utterance.row.synthetic for utterance in data.rows.used)
        card = self._spec.card(
            candidate.features, candidate.paradigm, candidate.settings, self._calibration, synthetic
        )
        folder = data.node.folder_for(self.request)
        export.export(folder / OWN_MODEL, card, self._models[0][TEST], self._scaler, data.tools)
        write_notice(folder / OWN_MODEL)
        copies.keep_rows(folder / "predictions.csv", test, list(map(self._cells, range(len(test)))))

    def _cells(self, at: int) -> dict[str, Any]:
        labels, answers = self._spec.labels, self._answers
        truth, votes = answers.truth[at], answers.votes[at]
        if self._spec.target:
            return {"score": float(truth), "predicted": float(votes[0])}
        columns = {"p": votes} | ({"calibrated": answers.chances[at]} if self._calibration else {})
        return {"label": labels[truth], "predicted": labels[votes.argmax()]} | {
            f"{kind}({label})": float(chance)
            for kind, chances in columns.items()
            for label, chance in zip(labels, chances, strict=True)
        }
