"""report.html: one file that needs no network and runs no script."""

from collections.abc import Iterator
from html import escape
from pathlib import Path

from fcpfl_app.files import atomic_folder, write_atomically
from fcpfl_app.report import charts, finding, tables
from fcpfl_app.report.style import CSS
from fcpfl_app.report.table import Record, Table, percent

Part = str | Table  # a string is finished HTML
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"


def write_report(folder: Path, results: Record) -> Path:
    sections = (_opening, _sweep, _methods, _sites, _rounds, _clusters, _cost, _detail, _protocol)
    parts = [part for section in sections for part in section(results)]
    body = "\n".join(part if isinstance(part, str) else part.html() for part in parts)
    title = "fcpfl report" + " (synthetic speech)" * results["synthetic"]
    page = (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f'<link rel="icon" href="data:,"><title>{title}</title><style>{CSS}</style></head>\n'
        f"<body><main>\n{body}\n</main></body></html>\n"
    )
    with atomic_folder(folder / "tables") as new:  # so that no table of an earlier report stays
        for part in parts:
            if isinstance(part, Table):
                write_atomically(new / f"{part.name}.csv", part.csv())
    write_atomically(folder / "report.html", page)
    return folder / "report.html"


def _tag(name: str, text: str, kind: str = "") -> str:
    attribute = f' class="{kind}"' if kind else ""
    return f"<{name}{attribute}>{escape(text)}</{name}>"


def _opening(results: Record) -> Iterator[Part]:
    yield _tag("h1", finding.headline(results))
    if details := finding.details(results):
        yield _tag("p", " ".join(details))
    for caution in finding.cautions(results):
        yield _tag("p", caution, "caution")
    yield _tag("p", "Wide tables scroll sideways.", "hint")


def _sweep(results: Record) -> Iterator[Part]:
    if not (sweep := results.get("sweep")):
        return
    yield _tag("h2", f"Sweep over {sweep['key']}")
    yield _tag("p", "Choose a value by its dev WER. The best of several test WERs flatters.")
    yield (charts.over_numbers if charts.positions(sweep) else charts.over_choices)(sweep)
    yield tables.sweep(results)
    for point in sweep["points"]:
        if "refused" in point:
            yield _tag("p", f"{sweep['key']} = {point['value']} was refused. {point['refused']}")
    if sweep["comparisons"]:
        yield _tag("h3", "Paired differences")
        yield tables.sweep_tests(results)
    yield _tag("h3", "Stability")
    yield _tag(
        "p",
        "How much test WER varies over the values, and its correlation with the utterances per "
        "cluster, which needs three values or more.",
    )
    yield tables.stability(results)


def _methods(results: Record) -> Iterator[Part]:
    yield _tag("h2", "Methods")
    yield _tag(
        "p",
        "WER is the words that were replaced, missed or added, as a share of the words spoken. "
        "CER is the same for characters. Lower is better.",
    )
    yield tables.methods(results)
    yield _tag("p", f"The exported model is {results['exported']}.")
    for name, method in results["methods"].items():
        if "same_as" in method:
            twin = f"{name} is the same method as {method['same_as']} under this config"
            yield _tag("p", f"{twin}, so it was trained once.")
    for reference, comparisons in results["comparisons"].items():
        if not comparisons:
            continue
        yield _tag("h3", f"Each method against {reference}")
        if reference == results["reference"]:
            yield _tag(
                "p",
                "These comparisons are made speaker by speaker, so two methods can differ clearly "
                "even when their intervals above overlap.",
            )
            yield charts.forest(comparisons, reference)
        yield tables.against(results, reference)


def _sites(results: Record) -> Iterator[Part]:
    if not (gains := results["site_gains"]):
        return
    yield _tag("h2", "Did each site gain by joining?")
    text = f"{gains['method']} against each site training alone, on that site's test speakers."
    if gains["reference"] != "local":
        text = (
            "To answer that, compare a federated method with local, in which each site trains "
            f"alone. This run shows only {gains['method']} against the model before training."
        )
    yield _tag("p", text)
    yield tables.joining(results)


def _rounds(results: Record) -> Iterator[Part]:
    histories = {
        name: method["history"]
        for name, method in results["methods"].items()
        if len(method["history"]) > 1 and "same_as" not in method
    }
    if histories:
        yield _tag("h2", "WER by round")
        if all(entry["dev_wer"] is not None for h in histories.values() for entry in h):
            yield charts.by_round(histories)
        else:
            yield _tag("p", "The sites have no dev rows, so the rounds were not scored.")


def _clusters(results: Record) -> Iterator[Part]:
    clustered = {n: m["clustering"] for n, m in results["methods"].items() if "clustering" in m}
    if not clustered:
        return
    name = results["reference"] if results["reference"] in clustered else next(iter(clustered))
    yield _tag("h2", "Clusters")
    yield _tag(
        "p",
        "Counts are of the sites' training utterances. A stable one belongs to one cluster, a "
        "boundary one to several, and an unused one to none."
        + " They are for the first seed."
        * (results["config"]["repeats"] > 1),
    )
    yield tables.usage(results)
    yield _tag("h3", f"What {name}'s clusters sound like")
    yield _tag("p", "Means over the coordinator's utterances, weighted by membership.")
    yield tables.profiles(clustered[name])
    yield _tag("h3", "Selected features")
    yield _tag("p", f"{name} clusters on {finding.listed(clustered[name]['features'])}.")
    if clustered[name]["selection"]:
        yield tables.selection(clustered[name])


def _cost(results: Record) -> Iterator[Part]:
    yield _tag("h2", "Time and traffic")
    yield _tag(
        "p",
        "For one seed. A method's time covers the warm-up, its rounds and its scoring. It leaves "
        "out what runs once for all methods: the frozen layers, the features and the clustering. "
        "Traffic is given for the federated methods.",
    )
    yield tables.cost(results)


def _detail(results: Record) -> Iterator[Part]:
    titled = {"Scores by site": tables.sites, "Scores by group": tables.groups}
    for title, build in (titled | {"Scores by round": tables.rounds}).items():
        if (table := build(results)).records:
            yield _tag("h2", title)
            for name, site in results["protocol"]["sites"].items():
                if build is tables.groups and site["withheld_groups"]:
                    columns = finding.listed(site["withheld_groups"])
                    yield _tag("p", f"{name} withheld its scores by {columns}.", "caution")
            yield table


def _protocol(results: Record) -> Iterator[Part]:
    protocol, repeats = results["protocol"], results["config"]["repeats"]
    simulated = protocol["simulated"]
    yield _tag("h2", "Protocol")
    yield _tag(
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
    yield _tag(
        "p",
        f"Intervals come from 1,000 resamplings of the speakers. {seeds} A difference is called "
        "clear when its p-value is below 0.05 after Holm's correction for the comparisons in its "
        "table. Intervals are not corrected, so one can exclude zero without a clear difference. "
        "No clear difference does not mean equal, and it is the verdict whenever there are fewer "
        "than five speakers. Effect size is Cohen's d over speakers, weighted by their words.",
    )
    yield tables.data(results)
    yield _tag("h3", "Config and versions")
    yield tables.settings(results)
    yield _tag("p", ", ".join(f"{name} {version}" for name, version in results["versions"].items()))
