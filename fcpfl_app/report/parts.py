"""What both kinds of report are made of."""

from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path

from fcpfl_app.report.table import Record, Table, field

Part = str | Table  # a string is finished HTML


def tag(name: str, text: str, kind: str = "") -> str:
    attribute = f' class="{kind}"' if kind else ""
    return f"<{name}{attribute}>{escape(text)}</{name}>"


def opening(headline: str, details: Sequence[str], cautions: Sequence[str]) -> Iterator[Part]:
    yield tag("h1", headline)
    if details:
        yield tag("p", " ".join(details))
    for caution in cautions:
        yield tag("p", caution, "caution")
    yield tag("p", "Wide tables scroll sideways.", "hint")


def incidents(results: Record) -> Iterator[Part]:
    if results.get("incidents"):
        yield tag("h2", "Sites that were away, late or rejected")
        columns = {"Site": field("site"), "During": field("during"), "What happened": field("text")}
        yield Table("incidents", columns, results["incidents"])


def settings(results: Record) -> Iterator[Part]:
    yield tag("h3", "Config and versions")
    # A report gets passed around, and a path can name a person or a study.
    shown = {k: v for k, v in results["config"].items() if k not in ("manifest", "out", "resume")}
    if Path(shown["backbone"]).is_absolute():
        shown["backbone"] = Path(shown["backbone"]).name
    records = [{"key": key, "value": value} for key, value in shown.items()]
    yield Table("config", {"Key": field("key"), "Value": field("value")}, records)
    yield tag("p", ", ".join(f"{name} {version}" for name, version in results["versions"].items()))
