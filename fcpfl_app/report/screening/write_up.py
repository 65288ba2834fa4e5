"""A paragraph of methods for a screening run."""

from collections.abc import Iterator

from fcpfl_app.metrics.results import ScreeningResults
from fcpfl_app.report import write_up
from fcpfl_app.report.formats import counted, listed
from fcpfl_app.report.screening.finding import BASELINES, lead_name


def methods(results: ScreeningResults) -> str:
    return " ".join([*data(results), *_training(results), *write_up.closing(results)])


def data(results: ScreeningResults) -> Iterator[str]:
    protocol = results.protocol
    yield from write_up.sites(results, protocol.sites, protocol.simulated, "sample")
    yield "No speaker was in both sets."
    if results.target:
        yield f"The task was to predict {results.target}."
    else:
        yield f"The task was to tell {listed(results.labels)} apart."


def _training(results: ScreeningResults) -> Iterator[str]:
    config = results.config

    def tried(key: str) -> str:
        return listed(list(dict.fromkeys(getattr(row, key) for row in results.overall)))

    yield (
        f"We trained {tried('model')} on {tried('features')} features, under {tried('paradigm')} "
        "training."
    )
    if trials := int(config["trials"]):
        yield (
            f"Settings and the best model were chosen in {counted(trials, 'trial')} of "
            f"{config['folds']}-fold cross-validation over the training speakers."
        )
    else:
        yield "The settings were not tuned."
    baselines = listed([BASELINES.get(name, name) for name in results.baselines_overall])
    yield (
        f"We report the test {lead_name(results)} as the mean of "
        f"{counted(int(config['test-seeds']), 'training seed')}, with 95% intervals over speakers "
        f"and seeds. The baselines were {baselines}."
    )
    if results.leave_one_site_out:
        yield "The federated model was also scored at each site after training at the others only."
