"""report.html: one file that needs no network and runs no script."""

from pathlib import Path

from fcpfl_app.base.files import atomic_folder, write_atomically
from fcpfl_app.report import recognition, screening, screening_finding
from fcpfl_app.report.style import CSS
from fcpfl_app.report.table import Record, Table

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"


def write_report(folder: Path, results: Record) -> Path:
    parts = list((screening if results["task"] == "screening" else recognition).sections(results))
    body = "\n".join(part if isinstance(part, str) else part.html() for part in parts)
    title = "fcpfl report" + " (synthetic speech)" * results["synthetic"]
    page = (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f'<link rel="icon" href="data:,"><title>{title}</title><style>{CSS}</style></head>\n'
        f"<body><main>\n{body}\n</main></body></html>\n"
    )
    with atomic_folder(folder / "tables") as new:  # so that no table of an earlier report stays
        for part in parts:
            if isinstance(part, Table):
                write_atomically(new / f"{part.name}.csv", part.csv())
    write_atomically(folder / "report.html", page)
    return folder / "report.html"


def summary(results: Record) -> list[str]:
    """For the log."""
    if results["task"] == "screening":
        return [screening_finding.headline(results)]
    speech = " on synthetic speech" if results["synthetic"] else ""
    return [f"{name}: test WER {m['wer']:.3f}{speech}" for name, m in results["methods"].items()]
