"""The tables of what a clinician asks, for the exported model and for those that sites keep."""

from collections.abc import Iterator, Mapping

from fcpfl_app.metrics.results import ScreeningResults
from fcpfl_app.metrics.results.clinical import Clinical, Decisions, Figure
from fcpfl_app.report.screening.finding import lead_key, lead_name
from fcpfl_app.report.table import Column, Record, Table, estimate, field


def every_table(results: ScreeningResults) -> Iterator[Table]:
    """Some may have no rows."""
    key, name = lead_key(results), lead_name(results)
    title = name[0].upper() + name[1:]
    for paradigm, found in results.clinical.items():
        wanted = {title: key} | ({} if results.target else {"Mean AUC": "auc"})
        records = [
            {"unit": unit} | _cells({k: getattr(decisions, k) for k in wanted.values()})
            for unit, decisions in _units(found).items()
        ]
        columns = {"One answer for each": field("unit"), **_columns(wanted)}
        yield Table(f"decisions-{paradigm}", columns, records)
        yield _labels(paradigm, found)
        records = [
            {"column": column, "group": group, "speakers": figure.speakers} | _cells({key: figure})
            for column, groups in found.groups.items()
            for group, figure in sorted(groups.items(), key=lambda pair: _natural(pair[0]))
        ]
        columns = {"Group": lambda r: f"{r['column']} {r['group']}", "Speakers": field("speakers")}
        yield Table(f"groups-{paradigm}", columns | _columns({title: key}), records)


def _natural(group: str) -> tuple[int, str]:
    """So that ages from 100 come after those from 80."""
    return len(group.partition(" to <")[0]), group


def _units(found: Clinical) -> dict[str, Decisions]:
    return {"recording": found.by_recording, "person": found.by_person}


def _cells(figures: Mapping[str, Figure | None]) -> dict[str, object]:
    cells: dict[str, object] = {}
    for key, figure in figures.items():
        cells |= {key: figure and figure.value, f"{key}_ci95": figure and figure.ci95}
    return cells


def _columns(keys: Mapping[str, str]) -> dict[str, Column]:
    return {title: estimate(key, f"{key}_ci95") for title, key in keys.items()}


def _labels(paradigm: str, found: Clinical) -> Table:
    units = _units(found)
    if found.by_person == found.by_recording:  # everyone has one recording
        del units["recording"]
    records: list[Record] = [
        {"label": label, "unit": unit, "threshold": (found.thresholds or {}).get(label)}
        | {"with_it": figures.sensitivity and figures.sensitivity.speakers}
        | _cells(dict(figures))
        for unit, decisions in units.items()
        for label, figures in decisions.labels.items()
        if figures.auc or figures.sensitivity
    ]
    wanted = {"AUC": "auc"}
    if found.calibrated:
        wanted |= {"Sensitivity": "sensitivity", "Specificity": "specificity"}
    columns = {"Label": field("label"), "For each": field("unit"), **_columns(wanted)}
    threshold = {"Threshold": field("threshold", ".2f")} if found.thresholds else {}
    people = {"People with it": field("with_it")} if found.calibrated else {}
    return Table(f"labels-{paradigm}", columns | threshold | people, records)
