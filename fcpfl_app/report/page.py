"""report.html, one file that needs no network and runs no script."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from fcpfl_app.base.files import write_atomically
from fcpfl_app.metrics.results import RecognitionResults, ScreeningResults
from fcpfl_app.report import paper, privacy, recognition, screening, shared_tables
from fcpfl_app.report.recognition import charts as recognition_charts
from fcpfl_app.report.recognition import joining, write_up
from fcpfl_app.report.recognition.cluster_tables import profiled
from fcpfl_app.report.recognition.lead import lead_of
from fcpfl_app.report.recognition.recipe import (
    BUILT_IN_LICENCE,
    decoder_labels,
    decoder_name,
    phrase_list,
)
from fcpfl_app.report.screening import charts as screening_charts
from fcpfl_app.report.screening import write_up as screening_write_up
from fcpfl_app.report.table import Table
from fcpfl_app.report.templates import TEMPLATES

TEMPLATES.filters.update(profiled=profiled, decoder_name=decoder_name)
TEMPLATES.globals.update(
    privacy_sentences=privacy.sentences,
    joining=joining,
    lead_of=lead_of,
    phrase_list=phrase_list,
    built_in_licence=BUILT_IN_LICENCE,
)


def write_report(
    folder: Path,
    results: RecognitionResults | ScreeningResults,
    say: Callable[[str], None] = lambda note: None,
) -> Path:
    """Write `report.html` and the files for a paper into `folder`, and return the page's path."""
    if isinstance(results, ScreeningResults):
        template, finding = "screening/page.jinja.md", screening.describe(results)
        own, charts = screening.every_table(results), screening_charts.draw(results)
        methods = screening_write_up.methods(results)
    else:
        template, finding = "recognition/page.jinja.md", recognition.describe(results)
        own, charts = recognition.every_table(results), recognition_charts.draw(results)
        methods = write_up.methods(results)
    tables = {table.name: table for table in (*own, *shared_tables.every_table(results))}
    page = TEMPLATES.get_template(template).render(
        results=results, finding=finding, tables=tables, charts=charts
    )
    for path in paper.write(folder, tables.values(), charts, partial(_caption, results), methods):
        say(f"{path} is not as fcpfl wrote it, so it was kept. Delete it to get a new one.")
    write_atomically(folder / "report.html", page)
    return folder / "report.html"


def _caption(results: RecognitionResults | ScreeningResults, table: Table) -> str:
    """A table gets copied without its page."""
    kind, _, name = table.name.partition("-")
    title = f"Each method against {name}" if kind == "against" else table.name.replace("-", " ")
    sentences = [f"{title[0].upper()}{title[1:]}."]
    if any(re.search(r"\d%? \([-+\u2212]?\d", cell) for row in table.cells for cell in row):
        whom = results.lead_question if isinstance(results, RecognitionResults) else "new patients"
        sentences.append(f"Ranges are 95% intervals for {whom}, unless a column says otherwise.")
    return " ".join(sentences + ["The speech is synthetic."] * results.synthetic)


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
