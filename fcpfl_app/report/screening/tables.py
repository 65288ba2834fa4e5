"""A screening report's tables."""

from collections.abc import Iterator, Sequence

from fcpfl_app.metrics.results import Arm, ClassifierScore, ScreeningResults
from fcpfl_app.metrics.results.screening import ArmSiteScore, SiteScore
from fcpfl_app.report.formats import NOTHING
from fcpfl_app.report.screening.finding import BASELINES
from fcpfl_app.report.table import Column, Record, Table, as_record, difference, field

_ARM = {key.title(): field(key) for key in Arm.model_fields}
_GAINS = {"better": "helped", "worse": "hurt"}
_FEATURES_SHOWN = 8


def every_table(results: ScreeningResults) -> Iterator[Table]:
    """The tables that these results allow. The template places each by its name."""
    yield macro_f1(results)
    if results.site_gains:
        yield site_gains(results)
        yield _against_local(results)
    yield _classes(results)
    optional = [
        *(_confusion(results, site, n) for n, site in enumerate(results.protocol.sites, 1)),
        *(_importance(results, arm) for arm in results.chosen.values()),
    ]
    yield from (table for table in optional if table.records)
    yield _tuning(results)
    yield _data(results)


def _score(prefix: str = "") -> Column:
    def show(record: Record) -> str:
        bounds = record.get(f"{prefix}ci95")
        reach = " ({:.2f}\u2013{:.2f})".format(*bounds) if bounds else ""
        return field(f"{prefix}macro_f1", ".2f")(record) + reach

    return show


def macro_f1(results: ScreeningResults) -> Table:
    """The paper's Table 3."""

    def line(name: Record, overall: ClassifierScore | None, rows: Sequence[SiteScore]) -> Record:
        record = dict(name)
        for prefix, score in [("", overall), *((f"{row.site} ", row) for row in rows)]:
            record[f"{prefix}macro_f1"] = score.macro_f1 if score else None
            record[f"{prefix}ci95"] = score.ci95 if score else None
        return record

    records = [
        line(as_record(row.arm), row, [r for r in results.results if r.arm == row.arm])
        for row in results.overall
    ] + [
        line(
            {"features": None, "model": name, "paradigm": "local"},
            results.baselines_overall.get(name),
            rows,
        )
        for name in BASELINES
        if (rows := [row for row in results.baselines if row.baseline == name])
    ]
    # The space keeps a site from taking another column's title.
    shown = (site for site in results.protocol.sites if site not in results.privacy.hidden_scores)
    sites = {f"{site} ": _score(f"{site} ") for site in shown}
    return Table("macro-f1", {**_ARM, "All sites": _score(), **sites}, records)


def _chosen_rows(results: ScreeningResults) -> list[ArmSiteScore]:
    rows = [row for row in results.results if row.arm in results.chosen.values()]
    return sorted(rows, key=lambda row: row.site)


def site_gains(results: ScreeningResults) -> Table:
    scores = {(row.paradigm, row.site): row.macro_f1 for row in _chosen_rows(results)}
    records = [
        {"site": site, "paradigm": paradigm, "local": scores["local", site], **as_record(entry)}
        | {"joined": scores[paradigm, site], "verdict": _GAINS.get(entry.verdict, entry.verdict)}
        | {"conclusion": _GAINS.get(entry.conclusion, entry.conclusion)}
        for paradigm, sites in results.site_gains.items()
        for site, entry in sites.items()
    ]
    columns = {
        "Site": field("site"),
        "Paradigm": field("paradigm"),
        "Verdict": field("conclusion"),
        "Alone": field("local", ".2f"),
        "Joined": field("joined", ".2f"),
    }
    return Table("site-gains", columns | difference(), records)


def _against_local(results: ScreeningResults) -> Table:
    columns = {**_ARM, "Against local": field("conclusion"), **difference()}
    return Table("against-local", columns, [as_record(row) for row in results.against_local])


def _classes(results: ScreeningResults) -> Table:
    def pair(label: str) -> Column:
        parts = [field(f"{kind} {label}", ".2f") for kind in ("precision", "recall")]
        return lambda r: " / ".join(part(r) for part in parts) if r["classes"] else "withheld"

    records = [
        as_record(row, *Arm.model_fields, "site")
        | {
            f"{kind} {label}": value
            for label, found in (row.classes or {}).items()
            for kind, value in as_record(found).items()
        }
        for row in _chosen_rows(results)
    ]
    columns = {
        "Site": field("site"),
        "Paradigm": field("paradigm"),
        "Accuracy": field("accuracy", ".2f"),
        "UAR": field("uar", ".2f"),
        **{f"{label}: precision / recall": pair(label) for label in results.labels},
    }
    return Table("classes", columns, records)


def _confusion(results: ScreeningResults, site: str, number: int) -> Table:
    records = [
        {"site": site, "paradigm": row.paradigm, "truth": truth}
        | {
            f"called {label}": count / len(row.macro_f1_by_seed)
            for label, count in zip(results.labels, counts, strict=True)
        }
        for row in _chosen_rows(results)
        if row.site == site and row.confusion
        for truth, counts in zip(results.labels, row.confusion, strict=True)
        if any(counts)
    ]
    columns = {"Paradigm": field("paradigm"), "Truth": field("truth")}
    called = {f"Called {label}": field(f"called {label}", ".1f") for label in results.labels}
    return Table(f"confusion-{number}", columns | called, records)


def _importance(results: ScreeningResults, arm: Arm) -> Table:
    by_site = {row.site: row.values for row in results.importance if row.arm == arm}
    # A local PCA has as many dimensions as its site's data allows.
    names = dict.fromkeys(name for values in by_site.values() for name in values)
    ranked = sorted(names, key=lambda name: -sum(v.get(name, 0) for v in by_site.values()))
    records = [
        {"feature": name} | {f"at {site}": values.get(name) for site, values in by_site.items()}
        for name in ranked[:_FEATURES_SHOWN]
    ]
    columns = {f"At {site}": field(f"at {site}", "+.2g") for site in by_site}
    return Table(f"features-{arm.paradigm}", {"Feature": field("feature"), **columns}, records)


def _tuning(results: ScreeningResults) -> Table:
    def shown(value: object) -> str:
        return f"{value:.3g}" if isinstance(value, float) else str(value)

    records = [
        {**as_record(row.arm), "cv_macro_f1": row.cv_macro_f1, **row.settings}
        | {"all": dict(row.settings), "chosen": row.arm in results.chosen.values()}
        for row in results.overall
    ]
    columns: dict[str, Column] = {
        "Cross-validated": field("cv_macro_f1", ".3f"),
        "Best of its paradigm": lambda r: "yes" if r["chosen"] else NOTHING,
        "Settings": lambda r: ", ".join(f"{k} {shown(v)}" for k, v in r["all"].items()),
    }
    return Table("tuning", {**_ARM, **columns}, records)


def _data(results: ScreeningResults) -> Table:
    records = []
    for name, site in results.protocol.sites.items():
        record: dict[str, object] = {"site": name}
        for split, amount in site.splits.items():
            record[f"{split}_speakers"] = amount.speakers
            record[f"{split}_utterances"] = amount.utterances
        notes = [f"{count} left out: {why}" for why, count in site.left_out.items()]
        notes += [f"{split} withheld: too few speakers" for split in site.withheld]
        labels = ", ".join(f"{label} {count}" for label, count in site.labels.items())
        records.append(record | {"labels": labels, "note": "; ".join(notes)})
    columns = {
        "Site": field("site"),
        "Train speakers": field("train_speakers"),
        "Test speakers": field("test_speakers"),
        "Speakers by label": field("labels"),
    }
    if any(record["note"] for record in records):
        columns["Note"] = field("note")
    return Table("data", columns, records)
