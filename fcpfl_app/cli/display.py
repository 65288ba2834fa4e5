"""A run's closing tables, on standard output."""

from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from fcpfl_app.metrics.results import RecognitionResults, ScreeningResults
from fcpfl_app.report import recognition, screening
from fcpfl_app.report.recognition import joining, recipe, sweep_tables, tables
from fcpfl_app.report.recognition.lead import lead_of
from fcpfl_app.report.screening import tables as screening_tables
from fcpfl_app.report.screening.finding import lead_name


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
    table = screening_tables.scores(results)
    speech = " (SYNTHETIC speech)" if results.synthetic else ""
    title = f"Test {lead_name(results)} with 95% intervals over people{speech}"
    print_table(title, table.columns, table.cells)
    if (gains := screening_tables.site_gains(results)).records:
        print_table("Did each site gain by joining?", gains.columns, gains.cells)
    finding = screening.describe(results)
    print("\n" + " ".join([finding.text, *finding.cautions]))


def _show_recognition(results: RecognitionResults) -> None:
    name, lead = results.exported, lead_of(results)
    before, after = results.methods["pretrained"], results.methods[name]
    labels = ["SYNTHETIC speech"] * results.synthetic + recipe.decoder_labels(results.decoder)
    speech, shown = "".join(f", {label}" for label in labels), lead.with_interval
    helped = f". {label}" if (label := recipe.site_phrases(results)) else ""
    heard = "seen speakers" if results.protocol.seen_speaker_share else "unseen speakers"
    pairs = [(site, entry, after.sites[site]) for site, entry in before.sites.items()]
    print_table(
        f"Test {lead.name} with 95% intervals for {lead.question} ({heard}{speech})",
        ["site", "speakers", "words", "before (pretrained)", f"after ({name})"],
        [
            [site, str(old.speakers), str(old.words), shown(old), shown(new)]
            for site, old, new in [*pairs, ("all sites", before, after)]
        ],
    )
    if len(results.methods) > 2:
        basis = name if name in results.comparisons else results.reference
        tests = results.comparisons[basis]
        rows = [
            [method, shown(entry), lead.test(tests[method]).conclusion if method in tests else ""]
            for method, entry in results.methods.items()
        ]
        print_table(
            f"All methods{speech}{helped}",
            ["method", f"test {lead.name}", f"against {basis}"],
            rows,
        )
    if gains := results.joining:
        names = ("pretrained", gains.reference, gains.method)
        print_table(
            f"Did each hospital gain by joining? Test {lead.name}, with answers for "
            f"{lead.question}{speech}{helped}",
            ["site", "untrained", *names[1:], "Is the difference clear?"],
            [
                [
                    site,
                    *(f"{lead.of(results.methods[n].sites[site]):.3f}" for n in names),
                    joining.answer(lead, test),
                ]
                for site, test in gains.sites.items()
            ],
        )
        for note in joining.notes(results):
            print(note)
    if (table := tables.prompts(results)).records:
        print_table(f"Seen and unseen prompts{speech}{helped}", table.columns, table.cells)
    if both := [[n, shown(m.greedy), shown(m)] for n, m in results.methods.items() if m.greedy]:
        header = ["method", f"greedy {lead.name}", "with the decoder"]
        print_table(f"Without and with the decoder{speech}{helped}", header, both)
    if results.sweep:
        table = sweep_tables.scores(results.sweep, lead)
        synthetic = ", SYNTHETIC speech" * results.synthetic
        print_table(f"Sweep{synthetic}. {table.label}".rstrip(". "), table.columns, table.cells)
    print("\n" + recognition.describe(results).text)
    if results.decoder and results.decoder.language_model == "built-in":
        print(recipe.BUILT_IN_LICENCE)
