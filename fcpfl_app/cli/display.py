"""A run's closing tables, on standard output."""

from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from fcpfl_app.metrics.results import RecognitionResults, Score, ScreeningResults
from fcpfl_app.report import recognition, screening
from fcpfl_app.report.recognition import sweep_tables
from fcpfl_app.report.screening import tables as screening_tables


def _rate(score: Score) -> str:
    if score.wer is None:
        return "no words"
    return f"{score.wer:.3f}" + (" ({:.3f}-{:.3f})".format(*score.ci95) if score.ci95 else "")


def print_table(title: str, header: Iterable[str], rows: Iterable[Iterable[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for name in header:
        table.add_column(Text(name), overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    console = Console()
    console.width = console.width if console.is_terminal else 200
    console.print(Text(f"\n{title}"), table)


def show(results: RecognitionResults | ScreeningResults) -> None:
    if isinstance(results, ScreeningResults):
        _show_screening(results)
    else:
        _show_recognition(results)
    for incident in results.incidents:
        print(f"Note: {incident.text}")


def _show_screening(results: ScreeningResults) -> None:
    table = screening_tables.macro_f1(results)
    speech = " (SYNTHETIC speech)" if results.synthetic else ""
    print_table(f"Test macro-F1 with 95% intervals over people{speech}", table.columns, table.cells)
    if (gains := screening_tables.site_gains(results)).records:
        print_table("Did each site gain by joining?", gains.columns, gains.cells)
    finding = screening.describe(results)
    print("\n" + " ".join([finding.text, *finding.cautions]))


def _show_recognition(results: RecognitionResults) -> None:
    name = results.exported
    before, after = results.methods["pretrained"], results.methods[name]
    speech = ", SYNTHETIC speech" if results.synthetic else ""
    heard = "seen speakers" if results.protocol.seen_speaker_share else "unseen speakers"
    pairs = [(site, entry, after.sites[site]) for site, entry in before.sites.items()]
    print_table(
        f"Test WER with 95% intervals ({heard}{speech})",
        ["site", "speakers", "words", "before (pretrained)", f"after ({name})"],
        [
            [site, str(old.speakers), str(old.words), _rate(old), _rate(new)]
            for site, old, new in [*pairs, ("all sites", before, after)]
        ],
    )
    if len(results.methods) > 2:
        basis = name if name in results.comparisons else results.reference
        tests = results.comparisons[basis]
        rows = [
            [method, _rate(entry), tests[method].verdict if method in tests else ""]
            for method, entry in results.methods.items()
        ]
        print_table(f"All methods{speech}", ["method", "test WER", f"against {basis}"], rows)
    if results.sweep:
        table = sweep_tables.scores(results.sweep)
        print_table(f"Sweep{speech}", table.columns, table.cells)
    print("\n" + recognition.describe(results).text)
