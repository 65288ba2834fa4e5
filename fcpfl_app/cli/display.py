"""A run's closing tables, on standard output."""

from collections.abc import Iterable
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from fcpfl_app.report import finding, screening_finding, screening_tables, tables


def _rate(entry: dict[str, Any], interval: bool = False) -> str:
    if entry["wer"] is None:
        return "no words"
    bounds = entry["ci95"] if interval else None
    return f"{entry['wer']:.3f}" + (f" ({bounds[0]:.3f}-{bounds[1]:.3f})" if bounds else "")


def print_table(title: str, header: Iterable[str], rows: Iterable[Iterable[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for name in header:
        table.add_column(Text(name), overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    console = Console()
    console.width = console.width if console.is_terminal else 200
    console.print(Text(f"\n{title}"), table)


def show(results: dict[str, Any]) -> None:
    (_show_screening if results["task"] == "screening" else _show_recognition)(results)
    for incident in results["incidents"]:
        print(f"Note: {incident['text']}")


def _show_screening(results: dict[str, Any]) -> None:
    table = screening_tables.main(results)
    speech = " (SYNTHETIC speech)" if results["synthetic"] else ""
    print_table(f"Test macro-F1 with 95% intervals over people{speech}", table.columns, table.cells)
    if (gains := screening_tables.joining(results)).records:
        print_table("Did each site gain by joining?", gains.columns, gains.cells)
    sentences = [screening_finding.headline(results), *screening_finding.details(results)]
    print("\n" + " ".join([*sentences, *screening_finding.cautions(results)]))


def _show_recognition(results: dict[str, Any]) -> None:
    name = results["exported"]
    before, after = results["methods"]["pretrained"], results["methods"][name]
    speech = ", SYNTHETIC speech" if results["synthetic"] else ""
    heard = "seen speakers" if results["protocol"]["seen_speaker_share"] else "unseen speakers"
    pairs = [(site, entry, after["sites"][site]) for site, entry in before["sites"].items()]
    print_table(
        f"Test WER with 95% intervals ({heard}{speech})",
        ["site", "speakers", "words", "before (pretrained)", f"after ({name})"],
        [
            [site, str(old["speakers"]), str(old["words"]), _rate(old, True), _rate(new, True)]
            for site, old, new in [*pairs, ("all sites", before, after)]
        ],
    )
    more = []
    if len(results["methods"]) > 2:
        reference = results["reference"]
        verdicts = results["comparisons"][reference]
        rows = [
            [method, _rate(entry, True), verdicts[method]["verdict"] if method in verdicts else ""]
            for method, entry in results["methods"].items()
        ]
        more.append(("All methods", ["method", "test WER", f"against {reference}"], rows))
    if "sweep" in results:
        table = tables.sweep(results)
        more.append(("Sweep", list(table.columns), table.cells))
    for title, header, cells in more:
        print_table(title + speech, header, cells)
    print("\n" + " ".join([finding.headline(results), *finding.details(results)]))
