"""What a report writes beside its page: tables, figures and a paragraph of methods."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from fcpfl_app.base.files import (
    atomic_folder,
    file_name,
    read_versioned,
    write_atomically,
    write_versioned,
)
from fcpfl_app.report import latex
from fcpfl_app.report.chart import Chart
from fcpfl_app.report.table import Table

_WRITTEN = ".written.json"


def write(
    folder: Path,
    tables: Iterable[Table],
    charts: Mapping[str, Chart],
    caption: Callable[[Table], str],
    methods: str = "",
) -> list[Path]:
    """It returns the user's own files that stand in the place of ours."""
    inputs = ["methods.tex"] * bool(methods)
    with atomic_folder(folder / "tables") as new:  # so that no table of an earlier report stays
        for table in tables:
            name = file_name(table.name)
            write_atomically(new / f"{name}.csv", table.csv())
            write_atomically(new / f"{name}.tex", latex.table(table, caption(table)), durable=False)
            inputs.append(f"tables/{name}.tex")
    files = {f"figures/{file_name(name)}.pdf": chart.pdf for name, chart in charts.items()}
    files["report.tex"] = latex.document(inputs, files).encode()
    if methods:
        files["methods.txt"] = f"{methods}\n".encode()
        files["methods.tex"] = latex.paragraph(methods).encode()
    return _replace_our_own(folder, files)


def _replace_our_own(folder: Path, files: Mapping[str, bytes]) -> list[Path]:
    """A user may have files of these names from before, or may have edited ours. Those stay."""
    record = folder / _WRITTEN
    ours: list[str] = read_versioned(record, 1)["hashes"] if record.exists() else []
    hashes = [_hash(content) for content in files.values()]
    write_versioned(record, 1, {"hashes": sorted({*ours, *hashes})})  # first, in case of a crash
    there = {*folder.glob("figures/*.pdf"), *filter(Path.exists, map(folder.joinpath, files))}
    theirs = {path for path in there if _hash(path.read_bytes()) not in {*ours, *hashes}}
    wanted = {folder / name: content for name, content in files.items()}
    for path in there - theirs - wanted.keys():
        path.unlink()
    for path in wanted.keys() - theirs:
        write_atomically(path, wanted[path])
    return sorted(theirs & wanted.keys())


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
