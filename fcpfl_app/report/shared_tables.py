"""The tables that both kinds of report have."""

from collections.abc import Iterator
from pathlib import Path

from fcpfl_app.metrics.results.common import Results
from fcpfl_app.report.table import Table, as_record, field


def every_table(results: Results) -> Iterator[Table]:
    if results.incidents:
        columns = {"Site": field("site"), "During": field("during"), "What happened": field("text")}
        yield Table("incidents", columns, [as_record(entry) for entry in results.incidents])
    # A report gets passed around, and a path can name a person or a study.
    shown = {k: v for k, v in results.config.items() if k not in ("manifest", "out", "resume")}
    if (backbone := Path(str(shown["backbone"]))).is_absolute():
        shown["backbone"] = backbone.name
    records = [{"key": key, "value": value} for key, value in shown.items()]
    yield Table("config", {"Key": field("key"), "Value": field("value")}, records)
