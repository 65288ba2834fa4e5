"""What a site does for each screening task."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from fcpfl_app.base import seeds
from fcpfl_app.base.model_folder import MODEL
from fcpfl_app.base.values import Weights
from fcpfl_app.corpus.summary import amount, fingerprint
from fcpfl_app.metrics import classification
from fcpfl_app.metrics.classification import ClassifierScores
from fcpfl_app.protocol.messages import Done, Envelope, Reply
from fcpfl_app.protocol.screening import (
    Candidate,
    Compare,
    Compared,
    DeliverClassifier,
    Enrol,
    Examine,
    Examined,
    Fit,
    Fitted,
    Measure,
    Measured,
    Roster,
    Screening,
    scaler_slot,
)
from fcpfl_app.screening import export, extraction, references, scaling
from fcpfl_app.screening.cases import Integers, softmax
from fcpfl_app.screening.importance import importance
from fcpfl_app.screening.learners import LEARNERS, train_alone
from fcpfl_app.screening.table import TEST
from fcpfl_app.screening.usable import people
from fcpfl_app.site import copies
from fcpfl_app.site.node import Node
from fcpfl_app.site.screening.data import SiteData


def handle(node: Node, task: Screening, models: dict[int, Weights]) -> Envelope[Reply]:
    held = SiteData(node, task)
    match task:
        case Enrol():
            return Envelope(_enrol(task, held))
        case Measure():
            return _measure(task, held)
        case Fit():
            return _fit(task, held, models)
        case Examine():
            return Envelope(_Examiner(task, held, models).reply())
        case Compare():
            return Envelope(_compare(task, held))
        case DeliverClassifier():
            if card := task.card:
                scaler = models[scaler_slot(card.features)]
                export.export(node.folder_for(task) / MODEL, card, models[0], scaler, held.backbone)
            copies.keep_results(node.folder_for(task), task.results)
            return Envelope(Done(site=task.site))
    raise TypeError(f"No handler for {type(task).__name__}")


def _enrol(task: Enrol, held: SiteData) -> Roster:
    extraction.require(task.design.feature_sets)
    _ = held.backbone  # a missing one, or a bad age, should show now and not hours later
    for utterance in held.used:
        references.age_of(utterance.row)
    return Roster(
        site=task.site,
        splits={name: amount(held.split(name)) for name in ("train", "test")},
        labels=dict(sorted(people(held.own.usable).items())),
        left_out=held.own.counts,
        withheld=held.withheld,
        synthetic=any(utterance.row.synthetic for utterance in held.used),
        fingerprint=fingerprint(held.used, "resume"),
    )


def _measure(task: Measure, held: SiteData) -> Envelope[Measured]:
    done, moments = held.measure(task.seconds), {}
    if done == len(held.used) and held.split("train"):
        for name in task.design.feature_sets:
            table = held.table(name)
            moments[scaler_slot(name)] = scaling.moments(table.values[table.training(TEST)], name)
    return Envelope(Measured(site=task.site, done=done, total=len(held.used)), moments)


def _fit(task: Fit, held: SiteData, models: dict[int, Weights]) -> Envelope[Fitted]:
    updates, sizes, min_speakers = {}, {}, held.node.min_speakers
    for slot, job in task.jobs.items():
        table, learner = held.table(job.features), LEARNERS[job.settings.model]
        rows = table.training(job.fold)
        if table.people(rows) < min_speakers:
            continue
        cases = table.cases(rows, models[scaler_slot(job.features)], len(task.design.labels))
        steps = learner.steps_in_round(job.settings, task.round)
        seed = seeds.derive(job.seed, task.site, job.fold, task.round)
        updates[slot] = learner.train(models[slot], cases, job.settings, steps, seed, min_speakers)
        sizes[slot] = len(cases.labels)
    return Envelope(Fitted(site=task.site, sizes=sizes), updates)


def _tested(held: SiteData, by_seed: list[Integers], labels: list[str]) -> ClassifierScores:
    rows = [utterance.row for utterance in held.split("test")]
    truth = np.array([labels.index(row.label) for row in rows])
    speakers = np.unique([row.speaker for row in rows], return_inverse=True)[1]
    min_speakers = held.node.min_speakers
    return classification.tested(truth, by_seed, speakers, len(labels), held.secret, min_speakers)


def _compare(task: Compare, held: SiteData) -> Compared:
    train, test = ([u.row for u in held.split(name)] for name in ("train", "test"))
    labels = task.design.labels
    found = references.predictions(train, test, labels) if train and test else {}
    return Compared(site=task.site, marks={n: _tested(held, [p], labels) for n, p in found.items()})


@dataclass(frozen=True)
class _Examiner:
    task: Examine
    held: SiteData
    models: dict[int, Weights]

    def reply(self) -> Examined:
        marks, importances = {}, {}
        for index, candidate in self.task.candidates.items():
            table = self.held.table(candidate.features)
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
            if found := self._marks(candidate, trained, scaler):
                marks[index] = found
                if candidate.explain:
                    cases = table.cases(table.scored(TEST), scaler, self._classes)
                    margins = LEARNERS[candidate.settings.model].margins
                    first = partial(margins, trained[0][0], classes=self._classes)
                    importances[index] = importance(first, cases)
        return Examined(site=self.task.site, marks=marks, importance=importances)

    @property
    def _classes(self) -> int:
        return len(self.task.design.labels)

    def _scaler(self, candidate: Candidate) -> Weights:
        if candidate.paradigm != "local":
            return self.models[scaler_slot(candidate.features)]
        table = self.held.table(candidate.features)
        return scaling.fit(
            [scaling.moments(table.values[table.training(TEST)], candidate.features)]
        )

    def _trained(self, candidate: Candidate, scaler: Weights, repeat: int, place: int) -> Weights:
        settings, seed, fold = candidate.settings, candidate.seeds[repeat], candidate.folds[place]
        table = self.held.table(candidate.features)
        cases = table.cases(table.training(fold), scaler, self._classes)
        learner, steps = LEARNERS[settings.model], settings.personal_steps
        if candidate.paradigm == "local":
            model = learner.start(settings, cases.values.shape[1], self._classes, seed)
            steps = sum(learner.steps_in_round(settings, n) for n in range(settings.rounds))
        else:
            model = self.models[candidate.slots[repeat][place]]
        return train_alone(model, cases, settings, steps, seeds.derive(seed, self.task.site, fold))

    def _marks(
        self, candidate: Candidate, trained: list[list[Weights]], scaler: Weights
    ) -> ClassifierScores | None:
        """Folds are pooled before scoring, since one alone may hold too few speakers."""
        table, learner = self.held.table(candidate.features), LEARNERS[candidate.settings.model]
        masks = [table.scored(fold) for fold in candidate.folds]
        if table.people(np.any(masks, axis=0)) < self.held.node.min_speakers:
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
            return _tested(self.held, by_seed, self.task.design.labels)
        truth = np.concatenate([part.labels for part in parts])
        return classification.cross_validated(truth, by_seed, self._classes)

    def _keep(self, candidate: Candidate, model: Weights, scaler: Weights) -> None:
        held, labels = self.held, self.task.design.labels
        card = export.Card(
            labels=labels,
            features=candidate.features,
            paradigm=candidate.paradigm,
            settings=candidate.settings,
            synthetic=any(utterance.row.synthetic for utterance in held.used),
        )
        folder, table = held.node.folder_for(self.task), held.table(candidate.features)
        export.export(folder / "own-model", card, model, scaler, held.backbone)
        values = table.cases(table.scored(TEST), scaler, self._classes).values
        chances = softmax(LEARNERS[card.settings.model].margins(model, values, self._classes))
        cells = [
            {"label": utterance.row.label, "predicted": labels[row.argmax()]}
            | {f"p({label})": float(p) for label, p in zip(labels, row, strict=True)}
            for utterance, row in zip(held.split("test"), chances, strict=True)
        ]
        copies.keep_rows(folder / "predictions.csv", held.split("test"), cells)
