"""Having the sites add their own parts to a trial's best model, and score the result.

The coordinator never holds those parts. It keeps the scores, beside the trial's checkpoints.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from pydantic import ValidationError

from fcpfl_app.base import seeds
from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import read_versioned, write_versioned
from fcpfl_app.base.parts import Level
from fcpfl_app.base.values import Value
from fcpfl_app.clustering.router import Clustering
from fcpfl_app.config.keys import Config
from fcpfl_app.coordinator.cohort import Cohort
from fcpfl_app.coordinator.progress import Progress
from fcpfl_app.coordinator.recognition import scores, shipping
from fcpfl_app.coordinator.recognition.checkpoints import Round, State
from fcpfl_app.coordinator.recognition.model import FederatedModel
from fcpfl_app.coordinator.recognition.results import Outcome
from fcpfl_app.coordinator.recognition.setup import Setup
from fcpfl_app.coordinator.recognition.trial import Trial
from fcpfl_app.protocol.messages import Envelope
from fcpfl_app.protocol.recognition import (
    EvaluateReply,
    EvaluateRequest,
    PersonaliseReply,
    PersonaliseRequest,
)

_FILE, _FORMAT = "personalised.json", 1
_WHOSE = {"site": "each site's own part", "patient": "each site's and each patient's own part"}


class _Record(Value):
    made_from: str
    replies: dict[str, PersonaliseReply] = {}  # of the sites that have scored too
    state: State = State()  # only its test scores and its costs


class Personalisation:
    def __init__(
        self, trial: Trial, level: Level, config: Config, cohort: Cohort, progress: Progress
    ) -> None:
        self.trial, self.level, self.label = trial, level, f"{trial.label}+{level}"
        self._config, self._cohort, self._progress = config, cohort, progress
        self._path = trial.store.folder / _FILE
        self.replies: dict[str, PersonaliseReply] = {}

    def _record(self, state: State) -> _Record:
        """What is stored, if it still holds for the trial's best model and these settings."""
        verdict, config = self.trial.verdict(state), self._config
        model = [verdict.best.round, verdict.own_rounds]
        settings = [self.level, config.site_phrases, config.max_rounds, config.group_by]
        new = _Record(made_from=json.dumps([model, settings], sort_keys=True))
        if not self._path.exists():
            return new
        try:
            stored = _Record.model_validate(read_versioned(self._path, _FORMAT))
        except ValidationError as error:
            raise InputError(f"{self._path} is damaged. Delete it, and resume.") from error
        return stored if stored.made_from == new.made_from else new

    def _save(self, record: _Record) -> None:
        write_versioned(self._path, _FORMAT, record.model_dump(mode="json"))

    def finished(self) -> bool:
        state = self.trial.finished()
        return state is not None and set(self._cohort.names) <= set(self._record(state).replies)

    def run(self, state: State) -> State:
        """The trial's `state` with the personalised test scores, and their cost added."""
        record = self._record(state)
        if sites := [site for site in self._cohort.names if site not in record.replies]:
            # At once, since sites are about to replace the parts that an older record is about.
            self._save(record)
            self._save(record := self._ask(record, sites, *self.trial.best(state)))
        self.replies, own = record.replies, record.state
        cost = (own.seconds, own.bytes_up, own.bytes_down)
        return state.spent((0, 0, 0), cost, test=own.test, history=[], clustering=Clustering())

    def _ask(
        self, record: _Record, sites: list[str], setup: Setup, model: FederatedModel
    ) -> _Record:
        began = self._cohort.meter()
        with self._progress.step(self.label, f"{self.label}: sites are training their own parts"):
            fitted = self._fit(sites, setup, model)
        with self._progress.step((self.label, "test"), f"{self.label}: scoring on test"):
            scored = self._score(list(fitted), setup)
        test = dict(sorted(((record.state.test or {}) | scored).items()))
        replies = record.replies | {site: fitted[site] for site in scored}
        return _Record(
            made_from=record.made_from,
            replies=dict(sorted(replies.items())),
            state=record.state.spent(began, self._cohort.meter(), test=test),
        )

    def _fit(
        self, sites: list[str], setup: Setup, model: FederatedModel
    ) -> dict[str, PersonaliseReply]:
        plan = setup.plan
        envelopes = (
            Envelope(
                PersonaliseRequest(
                    site=shipment.site,
                    spec=plan.spec,
                    layout=setup.layout,
                    trial=setup.trial,
                    own_round=setup.own_rounds.get(shipment.site),
                    networks=shipment.networks,
                    level=self.level,
                    phrases=self._config.site_phrases,
                    recipe=plan.recipe.model_copy(update={"proximal": 0.0}),
                    most_rounds=self._config.max_rounds,
                    seed=seeds.derive(plan.seed, shipment.site, "personalise"),
                    decoder=setup.decoder,
                ),
                shipment.parts,
            )
            for shipment in shipping.whole_model(model, plan.spec.model, sites, setup.own_rounds)
        )
        replies = self._cohort.exchange(envelopes, PersonaliseReply)
        return {site: reply.body for site, reply in replies.items() if reply.body.complete}

    def _score(self, sites: list[str], setup: Setup) -> dict[str, EvaluateReply]:
        requests = [
            EvaluateRequest(
                site=site,
                spec=setup.plan.spec,
                layout=setup.layout,
                trial=setup.trial,
                networks=list(range(len(setup.layout.networks))),
                split="test",
                groupings=setup.plan.groupings,
                personalised=True,
                decoder=setup.decoder,
            )
            for site in sites
        ]
        fault = partial(scores.fault, "test", [setup.decoder])
        return self._cohort.ask(requests, EvaluateReply, fault)


def outcome(
    base: Outcome, repeats: Sequence[Personalisation], states: Sequence[State], phrases: bool
) -> Outcome:
    """That of the method `base` with the sites' own parts, once each seed's has run."""
    name, level = base.method.name, repeats[0].level
    summary = f"{name} with {_WHOSE[level]}" + ", and the site's own phrase list" * phrases
    verdicts = []
    for verdict, state, own in zip(base.verdicts, states, repeats, strict=True):
        dev = {site: reply.dev for site, reply in own.replies.items()}
        best = Round.of(verdict.best.round, None, dev, state.test or {})
        verdicts.append(replace(verdict, best=best))
    kept = {site: reply.kept for site, reply in repeats[0].replies.items()}
    return Outcome(
        replace(base.method, name=f"{name}+{level}", summary=summary),
        f"{base.trained_as}+{level}",
        states,
        verdicts,
        {"method": name, "level": level, "site_phrases": phrases, "kept": kept},
    )
