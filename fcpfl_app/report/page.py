"""report.html, one file that needs no network and runs no script, and its tables as CSV."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from fcpfl_app.base.files import atomic_folder, file_name, write_atomically
from fcpfl_app.metrics.results import RecognitionResults, ScreeningResults
from fcpfl_app.report import privacy, recognition, screening, shared_tables
from fcpfl_app.report.formats import listed, percent
from fcpfl_app.report.recognition import charts as recognition_charts
from fcpfl_app.report.recognition import joining
from fcpfl_app.report.recognition.cluster_tables import profiled
from fcpfl_app.report.recognition.lead import lead_of
from fcpfl_app.report.recognition.recipe import (
    BUILT_IN_LICENCE,
    decoder_labels,
    decoder_name,
    phrase_list,
)
from fcpfl_app.report.screening import charts as screening_charts

_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters.update(
    listed=listed, percent=percent, profiled=profiled, decoder_name=decoder_name
)
_TEMPLATES.globals.update(
    privacy_sentences=privacy.sentences,
    joining=joining,
    lead_of=lead_of,
    phrase_list=phrase_list,
    built_in_licence=BUILT_IN_LICENCE,
)


def write_report(folder: Path, results: RecognitionResults | ScreeningResults) -> Path:
    """Write `report.html` and `tables/` into `folder`, and return the page's path."""
    if isinstance(results, ScreeningResults):
        template, finding = "screening/page.jinja.md", screening.describe(results)
        own, charts = screening.every_table(results), screening_charts.draw(results)
    else:
        template, finding = "recognition/page.jinja.md", recognition.describe(results)
        own, charts = recognition.every_table(results), recognition_charts.draw(results)
    tables = {table.name: table for table in (*own, *shared_tables.every_table(results))}
    page = _TEMPLATES.get_template(template).render(
        results=results, finding=finding, tables=tables, charts=charts
    )
    with atomic_folder(folder / "tables") as new:  # so that no table of an earlier report stays
        for name, table in tables.items():
            write_atomically(new / f"{file_name(name)}.csv", table.csv())
    write_atomically(folder / "report.html", page)
    return folder / "report.html"


def summary(results: RecognitionResults | ScreeningResults) -> list[str]:
    """The closing lines of the log."""
    if isinstance(results, ScreeningResults):
        return [screening.describe(results).text]
    speech = " on synthetic speech" if results.synthetic else ""
    lead, notes = lead_of(results), ", ".join([speech, *decoder_labels(results.decoder)])
    scores = [
        f"{name}: test {lead.name} {lead.of(method):.3f}{notes}"
        + ", with each site's own phrase list" * method.site_phrases
        for name, method in results.methods.items()
    ]
    return [*scores, recognition.describe(results).text]
