"""The tables that both kinds of report have."""

from collections.abc import Iterator, Mapping

from fcpfl_app.metrics.results.common import ConfigValue, Results
from fcpfl_app.report.formats import last_name
from fcpfl_app.report.table import Table, as_record, field


def settings(config: Mapping[str, ConfigValue]) -> dict[str, ConfigValue]:
    """The config without the places that it names."""
    places = ("manifest", "out", "resume", "tracking-server")
    shown = {key: value for key, value in config.items() if key not in places}
    for key in shown.keys() & {"backbone", "language-model", "vocabulary", "sentence-model"}:
        shown[key] = last_name(str(shown[key]))
    return shown


def every_table(results: Results) -> Iterator[Table]:
    if results.incidents:
        columns = {"Site": field("site"), "During": field("during"), "What happened": field("text")}
        yield Table("incidents", columns, [as_record(entry) for entry in results.incidents])
    records = [{"key": key, "value": value} for key, value in settings(results.config).items()]
    yield Table("config", {"Key": field("key"), "Value": field("value")}, records)
