"""The sections of a screening report."""

from collections.abc import Iterator

from fcpfl_app.report import charts
from fcpfl_app.report import screening_finding as finding
from fcpfl_app.report import screening_tables as tables
from fcpfl_app.report.parts import Part, incidents, opening, settings, tag
from fcpfl_app.report.table import Record


def sections(results: Record) -> Iterator[Part]:
    yield from opening(
        finding.headline(results), finding.details(results), finding.cautions(results)
    )
    for section in (
        _scores,
        _joining,
        _classes,
        _features,
        _tuning,
        incidents,
        _protocol,
        settings,
    ):
        yield from section(results)


def _named(arm: Record) -> str:
    return f"{arm['paradigm']} {arm['model']} on {arm['features']}"


def _scores(results: Record) -> Iterator[Part]:
    yield tag("h2", "Macro-F1 on the test speakers")
    yield tag(
        "p",
        "Macro-F1 is the mean F1 over the labels that a site's test speakers have. Higher is "
        "better. The figure for all sites is their mean, weighted by their speakers. "
        "The headline's model was chosen by cross-validation: the highest figure in the "
        "table would flatter.",
    )
    rows = {name: finding.best(results, name) for name in results["chosen"]}
    yield charts.macro_f1(rows | results["baselines_overall"])
    yield tables.main(results)


def _joining(results: Record) -> Iterator[Part]:
    yield tag("h2", "Did each site gain by joining?")
    if not results["site_gains"]:
        yield tag("p", "To answer that, run local beside federated or personalised.")
        return
    chosen = "; ".join(_named(results["chosen"][p]) for p in ("local", *results["site_gains"]))
    yield tag("p", f"Each paradigm's best model by cross-validation, person by person: {chosen}.")
    yield tables.joining(results)
    yield tag("h3", "With the same features and model, over all sites")
    yield tables.against_local(results)


def _classes(results: Record) -> Iterator[Part]:
    yield tag("h2", "Which labels were confused")
    yield tag(
        "p",
        "For each paradigm's best model. UAR is the mean recall over labels. A site withholds "
        "these details if a label has too few test speakers. results.json has all models.",
    )
    yield tables.classes(results)
    for number, site in enumerate(results["protocol"]["sites"], 1):
        if (table := tables.confusion(results, site, number)).records:
            yield tag("h3", f"{site}: recordings, averaged over seeds")
            yield table


def _features(results: Record) -> Iterator[Part]:
    yield tag("h2", "Features that mattered")
    yield tag(
        "p",
        "The rise in log loss on a site's test speakers when a feature is shuffled, for the first "
        "seed. With few speakers the order is uncertain, and related features share the credit.",
    )
    for paradigm, arm in results["chosen"].items():
        if (table := tables.importance(results, arm)).records:
            yield tag("h3", _named(results["chosen"][paradigm]).capitalize())
            yield table


def _tuning(results: Record) -> Iterator[Part]:
    config = results["config"]
    yield tag("h2", "Tuning")
    text = (
        f"Every row had {config['trials']} trials, each scored by {config['folds']}-fold "
        "cross-validation over training speakers. That score is the best of the trials, so it "
        "runs high."
    )
    untuned = "Nothing was tuned, and each paradigm's first model stands for it."
    yield tag("p", text if config["trials"] else untuned)
    yield tables.tuning(results)


def _protocol(results: Record) -> Iterator[Part]:
    protocol, shared, own = (results[key] for key in ("protocol", "exported", "kept_at_sites"))
    yield tag("h2", "Protocol")
    where = "simulated on one machine" if protocol["simulated"] else "separate Flower nodes"
    yield tag(
        "p",
        f"The sites were {where}. No speaker is in both train and test. "
        + (f"The exported model is the shared part of {_named(shared)}. " if shared else "")
        + (f"Each site keeps its own {_named(own)}." if own else ""),
    )
    yield tag(
        "p",
        f"Scores are means over {results['config']['test-seeds']} training seeds. Intervals come "
        "from 1,000 resamplings of the people, and cover the variation between seeds too. A "
        "difference is called clear when its p-value is below 0.05 after Holm's correction for "
        "the comparisons that are read with it. No clear difference does not mean equal. Each "
        "site fits the baselines alone: its commonest label, and logistic regression on age "
        "and sex.",
    )
    yield tables.data(results)
