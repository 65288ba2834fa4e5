"""What a report writes beside its page: tables, figures and a paragraph of methods."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from fcpfl_app.base.files import atomic_folder, file_name, write_atomically
from fcpfl_app.report import latex
from fcpfl_app.report.chart import Chart
from fcpfl_app.report.table import Table


def write(
    folder: Path,
    tables: Iterable[Table],
    charts: Mapping[str, Chart],
    caption: Callable[[Table], str],
    methods: str = "",
) -> None:
    """The folders are replaced whole, so that nothing of an earlier report stays."""
    inputs = ["methods.tex"] * bool(methods)
    with atomic_folder(folder / "tables") as new:
        for table in tables:
            name = file_name(table.name)
            write_atomically(new / f"{name}.csv", table.csv())
            write_atomically(new / f"{name}.tex", latex.table(table, caption(table)), durable=False)
            inputs.append(f"tables/{name}.tex")
    figures = {f"{file_name(name)}.pdf": chart.pdf for name, chart in charts.items()}
    with atomic_folder(folder / "figures") as new:
        for name, content in figures.items():
            write_atomically(new / name, content, durable=False)
    if methods:
        write_atomically(folder / "methods.txt", f"{methods}\n")
        write_atomically(folder / "methods.tex", latex.paragraph(methods))
    write_atomically(
        folder / "report.tex", latex.document(inputs, (f"figures/{name}" for name in figures))
    )
