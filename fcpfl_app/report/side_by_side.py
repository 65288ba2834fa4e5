"""Several runs on one page. They were scored apart, so nothing here is a paired test."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.files import write_atomically
from fcpfl_app.metrics.results import RecognitionResults, ScreeningResults
from fcpfl_app.metrics.results.common import Interval
from fcpfl_app.report import paper, recognition, screening, shared_tables
from fcpfl_app.report.chart import as_chart, label_rows, line_styles, new_figure, whisker
from fcpfl_app.report.formats import NOTHING, counted
from fcpfl_app.report.recognition import recipe
from fcpfl_app.report.recognition.lead import lead_of
from fcpfl_app.report.screening.finding import best, lead_name
from fcpfl_app.report.table import Column, Record, Table, estimate, field, rate
from fcpfl_app.report.templates import TEMPLATES

Results = RecognitionResults | ScreeningResults


class _Point(NamedTuple):
    value: float | None
    ci95: Interval | None


def names_of(folders: Sequence[Path]) -> list[str]:
    """As few of their last folders as tell them apart, since a whole path can name a person."""
    whole = [folder.resolve() for folder in folders]
    if len(set(whole)) < len(whole):
        raise InputError("One run is given twice. Give each run once.")
    for depth in range(1, max(len(path.parts) for path in whole) + 1):
        if len(set(names := ["/".join(path.parts[-depth:]) for path in whole])) == len(whole):
            break
    return names


def _measure(run: Results) -> str:
    return lead_of(run).name if isinstance(run, RecognitionResults) else lead_name(run)


def _points(run: Results) -> dict[str, _Point]:
    if isinstance(run, RecognitionResults):
        lead = lead_of(run)
        return {name: _Point(lead.of(m), lead.interval(m)) for name, m in run.methods.items()}
    scores = {**{name: best(run, name) for name in run.chosen}, **run.baselines_overall}
    return {name: _Point(score.value, score.ci95) for name, score in scores.items()}


def _test_set(run: Results) -> str:
    tests = [site.splits["test"] for site in run.protocol.sites.values()]
    utterances, speakers = (
        sum(getattr(t, key) for t in tests) for key in ("utterances", "speakers")
    )
    minutes = sum(test.seconds for test in tests) / 60
    return f"{counted(speakers, 'speaker')}, {counted(utterances, 'row')}, {minutes:.1f} minutes"


def _about(name: str, run: Results) -> Record:
    notes = ["SYNTHETIC speech"] * run.synthetic
    if isinstance(run, RecognitionResults):
        notes += [f"intervals for {run.lead_question}", *recipe.decoder_labels(run.decoder)]
        own = [name for name, method in run.methods.items() if method.site_phrases]
        notes += [f"{each} with the sites' phrase lists" for each in own]
    else:
        notes.append(f"predicts {run.target}" if run.target else f"labels {'/'.join(run.labels)}")
    return {"run": name, "test": _test_set(run), "notes": ", ".join(notes)}


def _tables(runs: Mapping[str, Results], measure: str) -> Iterator[Table]:
    about = [_about(name, run) for name, run in runs.items()]
    columns = {"Run": field("run"), "Test set": field("test"), "Notes": field("notes")}
    yield Table("runs", columns, about)

    keys = {name: f"run_{number}" for number, name in enumerate(runs, 1)}
    titles = {name: f"{number}. {name}" for number, name in enumerate(runs, 1)}
    records: dict[str, dict[str, object]] = {}
    for name, run in runs.items():
        for method, point in _points(run).items():
            record = records.setdefault(method, {"method": method})
            record |= {keys[name]: point.value, f"{keys[name]}_ci95": point.ci95}
    show = rate if measure in ("WER", "CER") else estimate
    scores: dict[str, Column] = {titles[n]: show(key, f"{key}_ci95") for n, key in keys.items()}
    label = " ".join(f"{titles[record['run']]}: {record['notes']}." for record in about)
    yield Table("scores", {"Method": field("method"), **scores}, list(records.values()), label)

    configs = {keys[name]: shared_tables.settings(run.config) for name, run in runs.items()}
    every = dict.fromkeys(key for config in configs.values() for key in config)
    rows = [
        {"key": key, **{n: own.get(key, NOTHING) for n, own in configs.items()}} for key in every
    ]
    differing = [row for row in rows if len({row[key] for key in configs}) > 1]
    values = {titles[name]: field(key) for name, key in keys.items()}
    if differing:
        yield Table("config", {"Key": field("key"), **values}, differing)


@as_chart
def _chart(runs: Mapping[str, Results], measure: str) -> Figure:
    points = {name: _points(run) for name, run in runs.items()}
    methods = list(dict.fromkeys(method for own in points.values() for method in own))
    figure = new_figure(1.0 + 0.22 * len(runs) + len(methods) * (0.15 + 0.14 * len(runs)))
    axes, scale = figure.subplots(), 1 if measure == "RMSE" else 100
    for place, ((name, own), style) in enumerate(zip(points.items(), line_styles(), strict=False)):
        shift = (place - (len(runs) - 1) / 2) * 0.6 / len(runs)
        marks = {**style, "linestyle": "none"}
        axes.plot([], [], label=f"{place + 1}. {name[-40:]}", **marks)
        for method, point in own.items():
            if point.value is not None:
                whisker(
                    axes, methods.index(method) + shift, point.value, point.ci95, scale, **style
                )
    label_rows(axes, methods)
    axes.set_xlabel(f"Test {measure}{' (%)' * (scale == 100)}")
    figure.legend(loc="outside lower center")
    return figure


def write(folder: Path, runs: Mapping[str, Results]) -> None:
    (first, measure), *others = ((name, _measure(run)) for name, run in runs.items())
    for name, own in others:
        if own != measure:
            raise InputError(
                f"{first} is scored in {measure} and {name} in {own}, so they cannot stand side "
                "by side. Give runs of one kind."
            )
    tables = {table.name: table for table in _tables(runs, measure)}
    charts = {"scores": _chart(runs, measure)}
    findings = {
        name: recognition.describe(run)
        if isinstance(run, RecognitionResults)
        else screening.describe(run)
        for name, run in runs.items()
    }
    alike = len({_test_set(run) for run in runs.values()}) == 1
    page = TEMPLATES.get_template("side_by_side.jinja.md").render(
        measure=measure, tables=tables, charts=charts, findings=findings, alike=alike
    )
    captions = {
        "runs": "The runs.",
        "scores": f"Test {measure} with 95% intervals."
        + " The runs have different test sets." * (not alike),
        "config": "The settings in which the runs differ.",
    }
    paper.write(folder, tables.values(), charts, lambda table: captions[table.name])
    write_atomically(folder / "report.html", page)
