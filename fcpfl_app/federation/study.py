"""A study: the chosen methods on one federation, from the first checks to the exported model."""

from pathlib import Path
from typing import Any

from flwr.serverapp import Grid

from fcpfl_app.asr import export
from fcpfl_app.config import Config
from fcpfl_app.corpus.manifest import SERVER
from fcpfl_app.corpus.summary import amount, fingerprint
from fcpfl_app.errors import InputError
from fcpfl_app.federation import inputs, results, run_folder, workload
from fcpfl_app.federation.checkpoints import Checkpoints, State
from fcpfl_app.federation.coordinator import Coordinator
from fcpfl_app.federation.messages import Census, Done, Prepare, Split, Survey
from fcpfl_app.federation.plans import plan_for
from fcpfl_app.federation.progress import Progress
from fcpfl_app.federation.rounds import Trial
from fcpfl_app.federation.sites import Roll, Sites
from fcpfl_app.federation.strategy import Plan
from fcpfl_app.method import PRETRAINED, Catalogue


class Study:
    def __init__(
        self,
        grid: Grid,
        roll: Roll,
        config: Config,
        catalogue: Catalogue,
        progress: Progress,
        warm_ups: Path | None = None,
    ) -> None:
        self._config, self._catalogue, self._progress = config, catalogue, progress
        self._folder = Path(config.out)
        self._inputs = inputs.load(config, catalogue, simulated=not roll.real)
        self._sites = Sites(grid, roll, self._inputs.site_names)
        store = warm_ups or self._folder / "checkpoints"
        self._coordinator = Coordinator(config, self._inputs, progress, store)
        self._main = config.main_method(catalogue)
        self._prepared: set[str] = set()
        self._features: list[str] = []
        self._synthetic = False
        self.outcomes: dict[str, results.Outcome] = {}
        self.data: dict[str, str] = {}  # a hash of each party's rows and splits

    def run(self, more_like_it: int = 0, announce: bool = True) -> dict[str, Any]:
        """The results. `more_like_it` is how many such studies follow, for the time left."""
        config = self._config
        census = self._survey()
        if announce:
            self._announce(census)
        trials = self._trials()
        distinct = list(dict.fromkeys(trial for repeats in trials.values() for trial in repeats))
        own_seconds, layers = amount(self._inputs.own).seconds, self._inputs.backbone.layers
        work = workload.remaining(distinct, self._coordinator, config, census, own_seconds, layers)
        self._progress.plan(work, later=more_like_it * workload.unshared(work, distinct))
        # All clusters come first, so that a refused setting costs no training and no folder.
        new = [self._coordinator.cluster(t.plan) for t in distinct if not t.store.state()]
        self._features = sorted({name for found in new for name in found.router.features})
        run_folder.begin(self._folder, config, self._fingerprints, self._inputs.utterances)
        states: dict[Trial, State] = {}
        # The pre-trained model goes last, so that the warm-up starts the estimate of time left.
        for trial in sorted(distinct, key=lambda trial: trial.plan.method.training == "none"):
            states[trial] = trial.run(self._coordinator, config.rounds, self._prepare)
        self.outcomes = {
            name: results.Outcome(
                self._catalogue[name], repeats[0].plan.method.name, [states[t] for t in repeats]
            )
            for name, repeats in trials.items()
        }
        simulated = self._sites.simulated
        found = results.assemble(config, self._inputs, census, self.outcomes, self._main, simulated)
        self._synthetic = found["synthetic"]
        return found

    @property
    def _fingerprints(self) -> dict[str, str]:
        return {"the backbone": self._inputs.backbone.digest, **self.data}

    def _survey(self) -> dict[str, Census]:
        own, groupings = self._inputs.own, self._inputs.groupings
        setting = plan_for(PRETRAINED, self._config, self._inputs).setting
        self._progress.update(activity="Sites are checking their data")
        tasks = [Survey(site=s, setting=setting, groupings=groupings) for s in self._sites.names]
        census = self._sites.ask(tasks, Census)
        if not any(site.test_words for site in census.values()):
            raise InputError(
                "No site has test rows with text, from enough speakers to report. Add some at a "
                "site, or lower its min-speakers."
            )
        self.data = {
            "the coordinator's data": fingerprint(own, "resume"),
            **{f"the data of site {name}": site.fingerprint for name, site in census.items()},
        }
        run_folder.check_data(self._folder, self._fingerprints)
        return census

    def _announce(self, census: dict[str, Census]) -> None:
        say, inputs = self._progress.say, self._inputs
        for warning in self._config.warnings:
            say(f"Warning: {warning}")
        held = [u for u in inputs.utterances if u.row.site == SERVER]
        say(f"coordinator: {len(inputs.own)} train utterances")
        if spare := sum(utterance.row.split != "train" for utterance in held):
            say(f"coordinator: {spare} dev or test rows go unused, since only sites are scored")
        left_out = {"coordinator": inputs.rows.part(lambda row: row.site == SERVER).counts}
        for name, site in census.items():
            counts = ", ".join(f"{n.utterances} {split}" for split, n in site.splits.items())
            say(f"{name}: {counts} utterances")
            for split in site.withheld:
                say(f"{name}: its {split} rows come from too few speakers, and are withheld")
            for column in site.withheld_groups:
                say(f"{name}: it withholds scores by {column}")
            left_out[name] = site.left_out
        for name, reasons in left_out.items():
            for reason, count in reasons.items():
                say(f"{name}: {count} left out ({reason})")

    def _trials(self) -> dict[str, list[Trial]]:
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
        return Trial(label, plan, store, self._sites, self._progress)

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

    def export(self, folder: Path) -> None:
        """The main method's model, from its first seed."""
        self._progress.update(activity="Exporting the model")
        trial = self._trials()[self._main][0]
        method, state = trial.plan.method, trial.store.state()
        assert state is not None, "export comes after run"
        card = export.Card(
            method=self._main,
            synthetic=self._synthetic,
            model=trial.plan.setting.model,
            router=state.clustering.router,
            slots=list(range(state.clustering.router.clusters))
            if method.sharing == "cluster"
            else state.slots,
        )
        models = trial.store.models() or [self._coordinator.untrained(trial.plan)]
        export.export(folder, card, self._inputs.backbone, models)
