"""The sections of a speech recognition report."""

from collections.abc import Iterator

from fcpfl_app.report import charts, finding, tables
from fcpfl_app.report.parts import Part, incidents, opening, settings, tag
from fcpfl_app.report.table import Record, percent


def sections(results: Record) -> Iterator[Part]:
    yield from opening(
        finding.headline(results), finding.details(results), finding.cautions(results)
    )
    for section in (
        _sweep,
        _methods,
        _sites,
        _rounds,
        _clusters,
        _cost,
        _detail,
        incidents,
        _protocol,
    ):
        yield from section(results)
    yield from settings(results)


def _sweep(results: Record) -> Iterator[Part]:
    if not (sweep := results.get("sweep")):
        return
    yield tag("h2", f"Sweep over {sweep['key']}")
    yield tag("p", "Choose a value by its dev WER. The best of several test WERs flatters.")
    yield (charts.over_numbers if charts.positions(sweep) else charts.over_choices)(sweep)
    yield tables.sweep(results)
    for point in sweep["points"]:
        if "refused" in point:
            yield tag("p", f"{sweep['key']} = {point['value']} was refused. {point['refused']}")
    if sweep["comparisons"]:
        yield tag("h3", "Paired differences")
        yield tables.sweep_tests(results)
    yield tag("h3", "Stability")
    yield tag(
        "p",
        "How much test WER varies over the values, and its correlation with the utterances per "
        "cluster, which needs three values or more.",
    )
    yield tables.stability(results)


def _methods(results: Record) -> Iterator[Part]:
    yield tag("h2", "Methods")
    yield tag(
        "p",
        "WER is the words that were replaced, missed or added, as a share of the words spoken. "
        "CER is the same for characters. Lower is better.",
    )
    yield tables.methods(results)
    yield tag("p", f"The exported model is {results['exported']}.")
    for name, method in results["methods"].items():
        if "same_as" in method:
            twin = f"{name} is the same method as {method['same_as']} under this config"
            yield tag("p", f"{twin}, so it was trained once.")
    for reference, comparisons in results["comparisons"].items():
        if not comparisons:
            continue
        yield tag("h3", f"Each method against {reference}")
        if reference == results["reference"]:
            yield tag(
                "p",
                "These comparisons are made speaker by speaker, so two methods can differ clearly "
                "even when their intervals above overlap.",
            )
            yield charts.forest(comparisons, reference)
        yield tables.against(results, reference)


def _sites(results: Record) -> Iterator[Part]:
    if not (gains := results["site_gains"]):
        return
    yield tag("h2", "Did each site gain by joining?")
    text = f"{gains['method']} against each site training alone, on that site's test speakers."
    if gains["reference"] != "local":
        text = (
            "To answer that, compare a federated method with local, in which each site trains "
            f"alone. This run shows only {gains['method']} against the model before training."
        )
    yield tag("p", text)
    yield tables.joining(results)


def _rounds(results: Record) -> Iterator[Part]:
    histories = {
        name: method["history"]
        for name, method in results["methods"].items()
        if len(method["history"]) > 1 and "same_as" not in method
    }
    if histories:
        yield tag("h2", "WER by round")
        if all(entry["dev_wer"] is not None for h in histories.values() for entry in h):
            yield charts.by_round(histories)
        else:
            yield tag(
                "p", "Not every round has a dev WER: there are no dev rows, or a site was away."
            )


def _clusters(results: Record) -> Iterator[Part]:
    clustered = {n: m["clustering"] for n, m in results["methods"].items() if "clustering" in m}
    if not clustered:
        return
    name = results["reference"] if results["reference"] in clustered else next(iter(clustered))
    yield tag("h2", "Clusters")
    yield tag(
        "p",
        "Counts are of the sites' training utterances. A stable one belongs to one cluster, a "
        "boundary one to several, and an unused one to none."
        + "".join(
            f" In {method}, unused ones still train the shared adapter."
            for method, usage in clustered.items()
            if usage["blended"] and usage["unused"]
        )
        + " They are for the first seed." * (results["config"]["repeats"] > 1),
    )
    yield tables.usage(results)
    yield tag("h3", f"What {name}'s clusters sound like")
    whose = (
        "coordinator's" if results["protocol"]["coordinator"]["utterances"] else "sites' training"
    )
    yield tag("p", f"Means over the {whose} utterances, weighted by membership.")
    yield tables.profiles(clustered[name])
    yield tag("h3", "Selected features")
    yield tag("p", f"{name} clusters on {finding.listed(clustered[name]['features'])}.")
    if clustered[name]["selection"]:
        yield tables.selection(clustered[name])


def _cost(results: Record) -> Iterator[Part]:
    yield tag("h2", "Time and traffic")
    yield tag(
        "p",
        "For one seed. A method's figures cover the warm-up, its rounds and its scoring, but leave "
        "out what runs once for all methods: the frozen layers, the features and the clustering. "
        "Traffic is given for the federated methods.",
    )
    yield tables.cost(results)


def _detail(results: Record) -> Iterator[Part]:
    titled = {"Scores by site": tables.sites, "Scores by group": tables.groups}
    for title, build in (titled | {"Scores by round": tables.rounds}).items():
        if (table := build(results)).records:
            yield tag("h2", title)
            for name, site in results["protocol"]["sites"].items():
                if build is tables.groups and site["withheld_groups"]:
                    columns = finding.listed(site["withheld_groups"])
                    yield tag("p", f"{name} withheld its scores by {columns}.", "caution")
            yield table


def _protocol(results: Record) -> Iterator[Part]:
    protocol, repeats = results["protocol"], results["config"]["repeats"]
    simulated = protocol["simulated"]
    yield tag("h2", "Protocol")
    yield tag(
        "p",
        f"The sites were {'simulated on one machine' if simulated else 'separate Flower nodes'}. "
        f"The split is by {protocol['split_by']}. Of the test utterances, "
        f"{percent(protocol['seen_speaker_share'])} have a speaker and "
        f"{percent(protocol['seen_text_share'])} have a text that occurs in "
        f"training{'' if simulated else ' at their own site'}.",
    )
    seeds = f"They also cover the variation between {repeats} training seeds."
    if repeats == 1:
        seeds = "They do not cover the luck of training, since there was one seed."
    yield tag(
        "p",
        f"Intervals come from 1,000 resamplings of the speakers. {seeds} A difference is called "
        "clear when its p-value is below 0.05 after Holm's correction for the comparisons in its "
        "table. Intervals are not corrected, so one can exclude zero without a clear difference. "
        "No clear difference does not mean equal, and it is the verdict whenever there are fewer "
        "than five speakers. Effect size is Cohen's d over speakers, weighted by their words.",
    )
    yield tables.data(results)
