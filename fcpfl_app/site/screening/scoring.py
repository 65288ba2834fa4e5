"""Finishing and scoring classifiers at the site. Predictions stay here."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from fcpfl_app.base import seeds
from fcpfl_app.base.values import Weights
from fcpfl_app.corpus.summary import resampling_secret
from fcpfl_app.metrics import classification
from fcpfl_app.metrics.classification import ClassifierScores
from fcpfl_app.protocol.messages import Parts
from fcpfl_app.protocol.screening import (
    Candidate,
    EvaluateBaselinesReply,
    EvaluateBaselinesRequest,
    EvaluateClassifiersReply,
    EvaluateClassifiersRequest,
    model_part,
    scaler_part,
)
from fcpfl_app.screening import export, references, scaling
from fcpfl_app.screening.cases import Integers, softmax
from fcpfl_app.screening.importance import importance
from fcpfl_app.screening.learners import LEARNERS, train_alone
from fcpfl_app.screening.table import TEST
from fcpfl_app.site import copies
from fcpfl_app.site.screening.data import SiteData


def _tested(data: SiteData, by_seed: list[Integers], labels: list[str]) -> ClassifierScores:
    rows = [utterance.row for utterance in data.rows.splits["test"]]
    truth = np.array([labels.index(row.label) for row in rows])
    speakers = np.unique([row.speaker for row in rows], return_inverse=True)[1]
    secret = resampling_secret(data.rows.splits["test"])
    return classification.tested(
        truth, by_seed, speakers, len(labels), secret, data.node.minimum.met
    )


def score_baselines(request: EvaluateBaselinesRequest, data: SiteData) -> EvaluateBaselinesReply:
    train, test = ([u.row for u in part] for part in data.rows.splits.values())
    labels = request.spec.labels
    found = references.predictions(train, test, labels) if train and test else {}
    return EvaluateBaselinesReply(
        site=request.site, scores={n: _tested(data, [p], labels) for n, p in found.items()}
    )


@dataclass(frozen=True)
class Evaluation:
    request: EvaluateClassifiersRequest
    data: SiteData
    parts: Parts

    def reply(self) -> EvaluateClassifiersReply:
        scores, importances = {}, {}
        for index, candidate in self.request.candidates.items():
            table = self.data.table(candidate.features)
            alone = candidate.paradigm == "local"
            if not len(table.labels) or (alone and not table.training(TEST).any()):
                continue
            scaler = self._scaler(candidate)
            trained = [
                [
                    self._trained(candidate, scaler, seed, fold)
                    for fold in range(len(candidate.folds))
                ]
                for seed in range(len(candidate.seeds))
            ]
            if candidate.keep:
                self._keep(candidate, trained[0][0], scaler)
            if found := self._scores(candidate, trained, scaler):
                scores[index] = found
                if candidate.explain:
                    cases = table.cases(table.scored(TEST), scaler, self._classes)
                    margins = LEARNERS[candidate.settings.model].margins
                    first = partial(margins, trained[0][0], classes=self._classes)
                    importances[index] = importance(first, cases)
        return EvaluateClassifiersReply(
            site=self.request.site, scores=scores, importance=importances
        )

    @property
    def _classes(self) -> int:
        return len(self.request.spec.labels)

    def _scaler(self, candidate: Candidate) -> Weights:
        if candidate.paradigm != "local":
            return self.parts[scaler_part(candidate.features)]
        table = self.data.table(candidate.features)
        return scaling.fit(
            [scaling.moments(table.values[table.training(TEST)], candidate.features)]
        )

    def _trained(self, candidate: Candidate, scaler: Weights, repeat: int, place: int) -> Weights:
        settings, seed, fold = candidate.settings, candidate.seeds[repeat], candidate.folds[place]
        table = self.data.table(candidate.features)
        cases = table.cases(table.training(fold), scaler, self._classes)
        learner, steps = LEARNERS[settings.model], settings.personal_steps
        if candidate.paradigm == "local":
            model = learner.start(settings, cases.values.shape[1], self._classes, seed)
            steps = sum(learner.steps_in_round(settings, n) for n in range(settings.rounds))
        else:
            model = self.parts[model_part(candidate.models[repeat][place])]
        return train_alone(
            model, cases, settings, steps, seeds.derive(seed, self.request.site, fold)
        )

    def _scores(
        self, candidate: Candidate, trained: list[list[Weights]], scaler: Weights
    ) -> ClassifierScores | None:
        """Folds are pooled before scoring, since one alone may hold too few speakers."""
        table, learner = self.data.table(candidate.features), LEARNERS[candidate.settings.model]
        masks = [table.scored(fold) for fold in candidate.folds]
        if not self.data.node.minimum.met(table.people(np.any(masks, axis=0))):
            return None
        parts = [table.cases(mask, scaler, self._classes) for mask in masks]
        by_seed: list[Integers] = [
            np.concatenate(
                [
                    learner.margins(model, part.values, self._classes).argmax(axis=1)
                    for model, part in zip(by_fold, parts, strict=True)
                ]
            )
            for by_fold in trained
        ]
        if candidate.folds == [TEST]:
            return _tested(self.data, by_seed, self.request.spec.labels)
        truth = np.concatenate([part.labels for part in parts])
        return classification.cross_validated(truth, by_seed, self._classes)

    def _keep(self, candidate: Candidate, model: Weights, scaler: Weights) -> None:
        data, labels = self.data, self.request.spec.labels
        card = export.Card(
            labels=labels,
            features=candidate.features,
            paradigm=candidate.paradigm,
            settings=candidate.settings,
            synthetic=any(utterance.row.synthetic for utterance in data.rows.used),
        )
        folder, table = data.node.folder_for(self.request), data.table(candidate.features)
        export.export(folder / "own-model", card, model, scaler, data.backbone)
        values = table.cases(table.scored(TEST), scaler, self._classes).values
        chances = softmax(LEARNERS[card.settings.model].margins(model, values, self._classes))
        cells = [
            {"label": utterance.row.label, "predicted": labels[row.argmax()]}
            | {f"p({label})": float(p) for label, p in zip(labels, row, strict=True)}
            for utterance, row in zip(data.rows.splits["test"], chances, strict=True)
        ]
        copies.keep_rows(folder / "predictions.csv", data.rows.splits["test"], cells)
