"""The tables that both kinds of report have."""

from collections.abc import Iterator

from fcpfl_app.metrics.results.common import Results
from fcpfl_app.report.formats import last_name
from fcpfl_app.report.table import Table, as_record, field


def every_table(results: Results) -> Iterator[Table]:
    if results.incidents:
        columns = {"Site": field("site"), "During": field("during"), "What happened": field("text")}
        yield Table("incidents", columns, [as_record(entry) for entry in results.incidents])
    shown = {k: v for k, v in results.config.items() if k not in ("manifest", "out", "resume")}
    for key in shown.keys() & {"backbone", "language-model", "vocabulary"}:
        shown[key] = last_name(str(shown[key]))
    records = [{"key": key, "value": value} for key, value in shown.items()]
    yield Table("config", {"Key": field("key"), "Value": field("value")}, records)
