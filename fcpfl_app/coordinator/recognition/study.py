"""A study: the chosen methods on one federation, from the first checks to the exported model."""

import itertools
from pathlib import Path
from typing import Any

from fcpfl_app.base.errors import RunError
from fcpfl_app.base.values import Weights
from fcpfl_app.config.keys import Config
from fcpfl_app.coordinator import run_folder
from fcpfl_app.coordinator.cohort import Cohort
from fcpfl_app.coordinator.nodes import NodeDirectory
from fcpfl_app.coordinator.recognition import inputs, results, shipping, workload
from fcpfl_app.coordinator.recognition.checkpoints import Checkpoints, State
from fcpfl_app.coordinator.recognition.enrolment import Enrolment
from fcpfl_app.coordinator.recognition.plans import plan_for
from fcpfl_app.coordinator.recognition.preparation import Preparation
from fcpfl_app.coordinator.recognition.rounds import Trial
from fcpfl_app.coordinator.recognition.strategy import Plan
from fcpfl_app.corpus.summary import amount
from fcpfl_app.protocol.messages import Deliver, Done, Envelope, Prepare, Split
from fcpfl_app.recognition import export
from fcpfl_app.recognition.method import PRETRAINED, Catalogue


class Study:
    def __init__(
        self,
        roll: NodeDirectory,
        config: Config,
        catalogue: Catalogue,
        warm_ups: Path | None = None,
    ) -> None:
        """A sweep's studies share the folder `warm_ups`."""
        self._config, self._catalogue, self._progress = config, catalogue, roll.progress
        self._folder = Path(config.out)
        self._inputs = inputs.load(config, catalogue, simulated=bool(roll.simulated))
        self._sites = Cohort(roll, config, self._inputs.site_names)
        self._members = Enrolment(self._sites, config, self._inputs, self._progress)
        store = warm_ups or self._folder / "checkpoints"
        self._coordinator = Preparation(config, self._inputs, self._members, self._progress, store)
        self._prefix = f"point {self._folder.name} " if warm_ups else ""
        self._main = config.main_method(catalogue)
        self._trials = self._plan_trials()
        self._prepared: set[str] = set()
        self._features: list[str] = []
        self.outcomes: dict[str, results.Outcome] = {}

    @property
    def data(self) -> dict[str, str]:
        return self._members.fingerprints

    def run(self, more_like_it: int = 0, announce: bool = True) -> dict[str, Any]:
        """The results. `more_like_it` is how many such studies follow, for the time left."""
        config, census = self._config, self._members.census
        self._members.survey(announce)
        distinct = list(dict.fromkeys(t for repeats in self._trials.values() for t in repeats))
        own_seconds, layers = amount(self._inputs.own).seconds, self._inputs.backbone.layers
        work = workload.remaining(distinct, self._coordinator, config, census, own_seconds, layers)
        self._progress.plan(work, later=more_like_it * workload.unshared(work, distinct))
        # All clusters come first, so that a refused setting costs no training and no folder.
        plans = [trial.plan for trial in distinct if not trial.store.state()]
        new = [self._coordinator.cluster(plan, plans) for plan in plans]
        self._features = sorted({name for found in new for name in found.router.features})
        run_folder.begin(self._folder, config, self.data, self._inputs.utterances)
        states: dict[Trial, State] = {}
        # The pre-trained model goes last, so that the warm-up starts the estimate of time left.
        for trial in sorted(distinct, key=lambda trial: trial.plan.method.training == "none"):
            states[trial] = trial.run(self._coordinator, config.rounds, self._prepare)
        states = self._on_common_sites(states)
        self.outcomes = {
            name: results.Outcome(
                self._catalogue[name], repeats[0].plan.method.name, [states[t] for t in repeats]
            )
            for name, repeats in self._trials.items()
        }
        found = results.assemble(
            config, self._inputs, census, self.outcomes, self._main, self._sites
        )
        return found | {"synthetic": self._members.synthetic}

    def _on_common_sites(self, states: dict[Trial, State]) -> dict[Trial, State]:
        """Methods are compared on the same speakers, so a site that missed one is in none."""
        tests = {trial: state.test or {} for trial, state in states.items()}
        common = [s for s in self._sites.names if all(s in test for test in tests.values())]
        for site in sorted({site for test in tests.values() for site in test} - set(common)):
            self._progress.say(f"{site} did not score every method. Resume to include it.")
        if not any(self._members.census[site].test_words for site in common):
            raise RunError("No site with test rows scored every method.")
        return {
            trial: state.model_copy(update={"test": {s: tests[trial][s] for s in common}})
            for trial, state in states.items()
        }

    def _plan_trials(self) -> dict[str, list[Trial]]:
        """Methods that come to the same thing under this config share their trials."""
        config, trials = self._config, dict[str, list[Trial]]()
        for name in dict.fromkeys([PRETRAINED.name, *config.method_names]):
            repeats = range(1 if name == PRETRAINED.name else config.repeats)
            plans = [plan_for(self._catalogue[name], config, self._inputs, r) for r in repeats]
            twin = next((t for t in trials.values() if t[0].plan == plans[0]), None)
            trials[name] = twin or [self._trial(plan, r) for r, plan in enumerate(plans)]
        return trials

    def _trial(self, plan: Plan, repeat: int) -> Trial:
        name = plan.method.name
        store = Checkpoints(self._folder / "checkpoints" / name / f"repeat-{repeat + 1}")
        label = f"{name} (repeat {repeat + 1})" if repeat else name
        return Trial(label, self._prefix + label, plan, store, self._members, self._progress)

    def _prepare(self, plan: Plan) -> None:
        """Fill the sites' caches, so that this cost is not put down to the first method."""
        tuning = plan.setting.model.tuning
        if tuning in self._prepared:
            return
        self._prepared.add(tuning)
        # The embedding comes from the pass that also gives the pre-trained model's score.
        features: dict[Split, list[str]] = {"test": [*self._features, "embedding"]}
        if plan.method.training != "none":
            features["train"] = features["dev"] = self._features
        tasks = [
            Prepare(site=s, setting=plan.setting, features=features) for s in self._sites.names
        ]
        activity = "Sites are running the frozen layers and measuring features"
        with self._progress.step("site speech", activity, may_be_cached=True):
            self._sites.ask(tasks, Done)

    def _exported(self) -> tuple[export.Card, list[Weights]]:
        """The main method's model, from its first seed."""
        trial, state = self._trials[self._main][0], self.outcomes[self._main].states[0]
        router = state.clustering.router
        shared = trial.plan.method.sharing == "cluster"
        card = export.Card(
            method=self._main,
            synthetic=self._members.synthetic,
            model=trial.plan.setting.model,
            router=router,
            slots=list(range(router.models)) if shared else state.slots,
        )
        return card, trial.store.models() or [self._coordinator.untrained(trial.plan)]

    def export(self, folder: Path) -> None:
        self._progress.update(activity="Exporting the model")
        card, models = self._exported()
        export.export(folder, card, self._inputs.backbone, models)

    def deliver(self, found: dict[str, Any]) -> None:
        """Each site gets the results, and the model that serves it."""
        (card, models), setting = self._exported(), self._trials[self._main][0].plan.setting
        every = list(range(card.router.models))
        slots = (
            card.slots if isinstance(card.slots, dict) else dict.fromkeys(self._sites.names, every)
        )
        own = card.model_copy(update={"slots": every})
        names = [site for site in self._sites.names if site in slots]
        whole = setting.model.tuning == "full"
        shipments = shipping.shipments(models[0], len(every), len(names), whole)
        with self._sites.in_waves() as failed:
            for clusters, wave in itertools.product(shipments, shipping.waves(names, models[0])):
                text = run_folder.for_sites(found) if every[-1] in clusters else None
                envelopes = [
                    Envelope(
                        Deliver(site=site, setting=setting, card=own, results=text),
                        {cluster: models[slots[site][cluster]] for cluster in clusters},
                    )
                    for site in wave
                    if site not in failed
                ]
                self._sites.exchange(envelopes, Done)
