"""The tables of a sweep."""

from collections.abc import Iterator

from fcpfl_app.metrics.results.recognition import Sweep
from fcpfl_app.report.formats import last_name, listed, percent
from fcpfl_app.report.recognition.lead import Lead
from fcpfl_app.report.table import Record, Table, as_record, field, p_value


def every_table(sweep: Sweep, lead: Lead) -> Iterator[Table]:
    yield scores(sweep, lead)
    if sweep.comparisons:
        yield _comparisons(sweep, lead)
    yield _stability(sweep)


def label(sweep: Sweep) -> str:
    helped = [last_name(str(point.value)) for point in sweep.points if point.phrase_list]
    return f"The figures for {sweep.key} = {listed(helped)} used a phrase list." * bool(helped)


def scores(sweep: Sweep, lead: Lead) -> Table:
    records: list[Record] = []
    for point in sweep.points:
        if point.refused:
            records.append({"value": point.value, "method": "refused"})
        for name, method in point.methods.items():
            shape = as_record(method.clustering) if method.clustering else {}
            records.append(
                {"value": point.value, "method": name, **as_record(method)}
                | {
                    key: shape.get(key)
                    for key in ("clusters", "mean_members", "primary_valid_ratio", "threshold")
                }
                | {
                    "features": "+".join(shape.get("features", [])),
                    "phrase_list": point.phrase_list,
                }
            )
    columns = {
        sweep.key: field("value"),
        "Method": field("method"),
        f"Dev {lead.name}": lambda r: percent(r.get(f"dev_{lead.key}")),
        f"Test {lead.name} (95% interval)": lead.column,
        "Utterances per cluster": field("mean_members", ".0f"),
        "Primary/valid": field("primary_valid_ratio", ".2f"),
    }
    for key, title in (("clusters", "Clusters found"), ("features", "Features used")):
        varies = len({record.get(key) for record in records} - {None, ""}) > 1
        if varies and (key, sweep.key) != ("clusters", "clusters"):
            columns[title] = field(key)
    return Table("sweep", columns, records, label(sweep))


def _comparisons(sweep: Sweep, lead: Lead) -> Table:
    labels = ("value", "method", "reference", "reference_value")
    columns = {
        "Method": lambda r: f"{r['method']} at {r['value']}",
        "Against": lambda r: f"{r['reference']} at {r['reference_value']}",
        "Verdict": lead.verdict,
        **lead.difference,
    }
    if not lead.within:
        columns["Effect size"] = field("effect_size", "+.2f")
    return Table(
        "sweep-tests", columns, [as_record(c, *labels) for c in sweep.comparisons], label(sweep)
    )


def _stability(sweep: Sweep) -> Table:
    records = [{"method": name, **as_record(entry)} for name, entry in sweep.stability.items()]
    columns = {
        "Method": field("method"),
        "Coefficient of variation": field("cv", ".4f"),
        "Correlation r": field("r", "+.3f"),
        "p": p_value("p"),
    }
    return Table("stability", columns, records)
