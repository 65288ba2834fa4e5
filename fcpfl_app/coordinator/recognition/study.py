"""A study: the chosen methods on one federation, from the first checks to the exported model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

from fcpfl_app.base.errors import RunError
from fcpfl_app.config.keys import Config
from fcpfl_app.coordinator import protection, run_folder, site_copies
from fcpfl_app.coordinator.cohort import Cohort
from fcpfl_app.coordinator.nodes import NodeDirectory
from fcpfl_app.coordinator.recognition import dev_rows, inputs, personalisation, results, workload
from fcpfl_app.coordinator.recognition.checkpoints import Checkpoints, State
from fcpfl_app.coordinator.recognition.decoder_choice import DecoderChoice
from fcpfl_app.coordinator.recognition.enrolment import Enrolment
from fcpfl_app.coordinator.recognition.exporting import Exporter
from fcpfl_app.coordinator.recognition.model import FederatedModel
from fcpfl_app.coordinator.recognition.personalisation import Personalisation
from fcpfl_app.coordinator.recognition.plans import Plan, noise_for, plan_for
from fcpfl_app.coordinator.recognition.preparation import Preparation
from fcpfl_app.coordinator.recognition.setup import Setup
from fcpfl_app.coordinator.recognition.stopping import Stopping
from fcpfl_app.coordinator.recognition.trial import Trial
from fcpfl_app.corpus import languages
from fcpfl_app.corpus.summary import amount
from fcpfl_app.protocol.messages import Acknowledgement, Split
from fcpfl_app.protocol.recognition import PrepareRequest
from fcpfl_app.recognition.method import PRETRAINED, Catalogue

_NO_DEV = (
    "Warning: no site has dev rows, or enough training rows to set some aside. So automatic "
    "rounds stop after one, and a decoder keeps its default weights."
)
_NO_DEV_FOR_PARTS = (
    "Warning: own parts are chosen on dev rows, and no site has any. So personalise changes "
    "nothing. A new run sets dev rows aside, if a site has enough training rows."
)
_NO_KNOWN_PATIENT = (
    "Warning: no test speaker has training rows, so no patient's part is tested. To test such "
    'parts, set split-by = "utterance" or "prompt".'
)
Scored = Trial | Personalisation


class Study:
    def __init__(
        self,
        nodes: NodeDirectory,
        config: Config,
        catalogue: Catalogue,
        warm_ups: Path | None = None,
        sweep: Sequence[Config] = (),
        fold: int | None = None,
    ) -> None:
        """A sweep's studies share the folder `warm_ups`, and `sweep` has all their configs."""
        self._config, self._catalogue, self._progress = config, catalogue, nodes.progress
        self._folder = Path(config.out)
        loaded = inputs.load(config, catalogue, simulated=bool(nodes.simulated), fold=fold or 0)
        self._inputs = dev_rows.with_dev_rows(loaded, config, sweep)
        self._cohort = Cohort(nodes, config, self._inputs.site_names)
        self._enrolment = Enrolment(self._cohort, config, self._inputs, self._progress)
        store = warm_ups or self._folder / "checkpoints"
        self._preparation = Preparation(
            config, self._inputs, self._enrolment, self._progress, store
        )
        plain = plan_for(PRETRAINED, config, self._inputs)
        self._decoding = DecoderChoice(
            self._inputs.decoder, plain, self._enrolment, self._progress, store
        )
        self._prefix = f"point {self._folder.name} " if warm_ups else ""
        if fold is not None:
            self._prefix = f"fold {fold + 1} "
        self._main = config.main_method(catalogue)
        self._trials = self._plan_trials()
        self._personalisations = {
            trial: Personalisation(trial, config.personalise, config, self._cohort, self._progress)
            for repeats in self._trials.values()
            for trial in repeats
            if config.personalise != "none" and trial.plan.method.takes_own_parts
        }
        self._filled: set[str] = set()
        self._features: list[str] = []
        self._untrained_on: list[Literal["dev", "test"]] = []  # where it is still to be scored
        self.outcomes: dict[str, results.Outcome] = {}

    @property
    def test_data(self) -> object:
        """Equal for two studies that were scored on the same words of the same speech."""
        scored = self.outcomes[self._main].sites
        data = {k: v for k, v in self._enrolment.fingerprints.items() if k != "the backbone"}
        return data, {site: counts[0].words for site, counts in scored.items()}

    @property
    def has_test_words(self) -> bool:
        """In a simulation, where the coordinator sees every row."""
        tests = (u.row.text for u in self._inputs.utterances if u.row.split == "test")
        return any(map(self._inputs.backbone.scoring_text, tests))

    def _begin(self, trials: list[Trial], more_like_it: int = 0, announce: bool = True) -> None:
        config, data, own = self._config, self._enrolment.data, self._inputs.own
        self._enrolment.enrol(announce)
        if announce and self._inputs.dev_from_train and not self._enrolment.has_dev:
            self._progress.say(_NO_DEV)
        if announce and self._personalisations and not self._enrolment.has_dev:
            self._progress.say(_NO_DEV_FOR_PARTS)
        heard = any(site.seen_speakers for site in data.values())
        if announce and config.personalise == "patient" and not heard:
            self._progress.say(_NO_KNOWN_PATIENT)
        warm_at_sites = not own and config.warmup_epochs
        if any(t.rounds or (warm_at_sites and t.plan.method.training != "none") for t in trials):
            self._enrolment.check_training_rows()
        seconds, layers = amount(own).seconds, self._inputs.backbone.layers
        due = [each.label for each in self._personalisations.values() if not each.finished()]
        work = workload.remaining(trials, self._preparation, config, data, seconds, layers, due)
        if self._decoding.is_open:
            self._untrained_on.append("dev")
            work["decoder"] = sum(site.splits["dev"].seconds for site in data.values())
        if any(t.plan.method.training == "none" and not t.finished() for t in trials):
            self._untrained_on.append("test")
        for trial in trials:
            trial.doubt_late_rounds(trial.store.state())
        unshared = workload.unshared(self._progress.likely(work), trials)
        self._progress.plan(work, later=more_like_it * unshared)
        # All clusters come first, so that a refused setting costs no training and no folder.
        plans = [trial.plan for trial in trials if not trial.store.state()]
        new = [self._preparation.cluster(plan, plans) for plan in plans]
        self._features = sorted({name for found in new for name in found.router.features})
        run_folder.begin(
            self._folder, config, self._enrolment.fingerprints, self._inputs.utterances
        )
        dev_rows.record(self._inputs, self._folder)
        if self._decoding.is_open:
            self._choose_decoder([self._trials[self._main][0], *trials])

    def _choose_decoder(self, trials: list[Trial]) -> None:
        """With the first warm-up among `trials`."""
        plans = (trial.plan for trial in trials if trial.plan.method.training != "none")
        plan = next(filter(self._preparation.warm_up_epochs, plans), None)
        warm = self._preparation.warm_up(plan) if plan else None
        self._fill_caches(plan or trials[0].plan)
        self._decoding.settle(plan or trials[0].plan, warm)

    def prepare(self) -> tuple[Exporter, FederatedModel]:
        """The main method as far as its first round, for a caller who starts the strategy."""
        trial = self._trials[self._main][0]
        self._begin([trial])
        state = trial.store.state() or trial.begin(self._fill_caches)
        return self._exporter(trial.setup(state)), trial.model(state)

    def run(self, more_like_it: int = 0, announce: bool = True) -> dict[str, Any]:
        """The results. `more_like_it` is how many such studies follow, for the time left."""
        distinct = list(dict.fromkeys(t for repeats in self._trials.values() for t in repeats))
        self._begin(distinct, more_like_it, announce)
        states: dict[Scored, State] = {}
        # The pre-trained model goes last, so that the warm-up starts the estimate of time left.
        for trial in sorted(distinct, key=lambda trial: trial.plan.method.training == "none"):
            states[trial] = trial.run(self._fill_caches)
        for trial, own in self._personalisations.items():
            states[own] = own.run(states[trial])
        self.outcomes = {o.method.name: o for o in self._outcomes(self._on_common_sites(states))}
        return self.assemble(self.outcomes)

    def _outcomes(self, states: Mapping[Scored, State]) -> Iterator[results.Outcome]:
        for name, repeats in self._trials.items():
            outcome = results.Outcome(
                self._catalogue[name],
                repeats[0].plan.method.name,
                [states[trial] for trial in repeats],
                [trial.verdict(states[trial]) for trial in repeats],
            )
            yield outcome
            if repeats[0] in self._personalisations:
                own = [self._personalisations[trial] for trial in repeats]
                scored = [states[each] for each in own]
                yield personalisation.outcome(outcome, own, scored, self._config.site_phrases)

    def assemble(self, outcomes: Mapping[str, results.Outcome]) -> dict[str, Any]:
        found = results.assemble(
            self._config,
            self._inputs,
            self._enrolment.data,
            outcomes,
            self._main,
            self._cohort,
            self._decoding.chosen,
        )
        recipe = self._trials[self._main][0].plan.recipe
        return found | {
            "recipe": {
                "learning-rate": recipe.learning_rate,
                "batch-seconds": recipe.batch_seconds,
                "augmentation": ",".join(recipe.augmentation) or "none",
            },
            "synthetic": self._enrolment.synthetic,
            "privacy": protection.results(self._cohort, self._config),
        }

    def _on_common_sites(self, states: dict[Scored, State]) -> dict[Scored, State]:
        """Methods are compared on the same speakers, so a site that missed one is in none."""
        tests = {trial: state.test or {} for trial, state in states.items()}
        common = [s for s in self._cohort.names if all(s in test for test in tests.values())]
        for site in sorted({site for test in tests.values() for site in test} - set(common)):
            self._progress.say(f"{site} did not score every method. Resume to include it.")
        if not any(self._enrolment.data[site].test_words for site in common):
            raise RunError("No site with test rows scored every method.")
        return {
            trial: state.model_copy(update={"test": {s: tests[trial][s] for s in common}})
            for trial, state in states.items()
        }

    def _plan_trials(self) -> dict[str, list[Trial]]:
        """Methods that come to the same thing under this config share their trials."""
        config, trials = self._config, dict[str, list[Trial]]()
        noise = noise_for(config, self._catalogue, self._inputs)
        for name in dict.fromkeys([PRETRAINED.name, *config.method_names]):
            repeats = range(1 if name == PRETRAINED.name else config.repeats)
            plans = [plan_for(self._catalogue[name], config, self._inputs, r) for r in repeats]
            plans = [replace(plan, noise=noise) for plan in plans]
            twin = next((t for t in trials.values() if t[0].plan == plans[0]), None)
            trials[name] = twin or [self._trial(plan, r) for r, plan in enumerate(plans)]
        return trials

    def _trial(self, plan: Plan, repeat: int) -> Trial:
        name = plan.method.name
        store = Checkpoints(self._folder / "checkpoints" / name / f"repeat-{repeat + 1}")
        label = f"{name} (repeat {repeat + 1})" if repeat else name
        return Trial(
            label,
            self._prefix + label,
            plan,
            self._stopping(plan),
            store,
            self._enrolment,
            self._preparation,
            self._decoding,
            self._progress,
        )

    def _stopping(self, plan: Plan) -> Stopping:
        config, method = self._config, plan.method
        if method.training not in ("federated", "pooled"):
            return Stopping(0)
        metric = languages.lead_metric(self._inputs.backbone.language)
        auto, start = config.rounds == "auto", "warm-up" if method.warms_up else "pre-trained model"
        return Stopping(config.most_rounds, auto, metric, method.sharing == "site", f"the {start}")

    def _fill_caches(self, plan: Plan) -> None:
        """Fill the sites' caches, so that this cost is not put down to the first method."""
        tuning = plan.spec.model.tuning
        if tuning in self._filled:
            return
        self._filled.add(tuning)
        features: dict[Split, list[str]] = {"test": self._features}
        if plan.method.training != "none":
            features["train"] = features["dev"] = self._features
        for split in self._untrained_on:  # the embedding comes from the pass that is scored
            features[split] = [*self._features, "embedding"]
        decoded = self._untrained_on if self._inputs.decoder.kind == "beam" else []
        requests = [
            PrepareRequest(site=site, spec=plan.spec, features=features, posteriors=decoded)
            for site in self._cohort.names
        ]
        activity = "Sites are running the frozen layers and measuring features"
        with self._progress.step("site speech", activity, may_be_cached=True):
            self._cohort.ask(requests, Acknowledgement)

    def _exporter(self, setup: Setup) -> Exporter:
        synthetic, backbone = self._enrolment.synthetic, self._inputs.backbone
        own = self._personalisations.get(self._trials[self._main][0])
        sites = list(own.replies) if own else []
        return Exporter(
            setup, self._main, synthetic, backbone, self._progress.folder, sites, self._config.vad
        )

    def _exported(self) -> tuple[Exporter, FederatedModel]:
        """The main method's model, from its first seed."""
        trial, state = self._trials[self._main][0], self.outcomes[self._main].states[0]
        setup, model = trial.best(state)
        return self._exporter(setup), model

    def export(self, folder: Path) -> None:
        self._progress.update(activity="Exporting the model")
        exporter, model = self._exported()
        exporter.export(model, folder)

    def deliver(self, found: dict[str, Any]) -> None:
        exporter, model = self._exported()
        exporter.deliver(
            model, partial(site_copies.for_site, found, sharing=self._cohort.sharing_scores)
        )
