"""A screening report's tables."""

from collections.abc import Iterator, Sequence

from fcpfl_app.metrics.results import Arm, ClassifierScore, ScreeningResults
from fcpfl_app.metrics.results.screening import ArmSiteScore, SiteScore
from fcpfl_app.report.formats import NOTHING
from fcpfl_app.report.screening import clinical
from fcpfl_app.report.screening.finding import BASELINES, best, lead_key
from fcpfl_app.report.table import (
    Column,
    Record,
    Table,
    as_record,
    difference,
    estimate,
    field,
    p_value,
)

_ARM = {key.title(): field(key) for key in Arm.model_fields}
_GAINS = {"better": "helped", "worse": "hurt"}
_FEATURES_SHOWN = 8


def every_table(results: ScreeningResults) -> Iterator[Table]:
    """The tables that these results allow. The template places each by its name."""
    yield scores(results)
    if results.site_gains:
        yield site_gains(results)
        yield _against_local(results)
    yield _errors(results) if results.target else _classes(results)
    optional = [
        *clinical.every_table(results),
        _left_out(results),
        *(_confusion(results, site, n) for n, site in enumerate(results.protocol.sites, 1)),
        *(_importance(results, arm) for arm in results.chosen.values()),
    ]
    yield from (table for table in optional if table.records)
    yield _tuning(results)
    yield _data(results)


def _gap(results: ScreeningResults) -> dict[str, Column]:
    if not results.target:
        return difference()
    in_units = estimate("difference", "ci95", "+.2f")
    return {"Difference in RMSE (95% interval)": in_units, "Adjusted p": p_value("p_adjusted")}


def scores(results: ScreeningResults) -> Table:
    """The paper's Table 3."""
    key = lead_key(results)

    def line(name: Record, overall: ClassifierScore | None, rows: Sequence[SiteScore]) -> Record:
        record = dict(name)
        for prefix, score in [("", overall), *((f"{row.site} ", row) for row in rows)]:
            record[f"{prefix}{key}"] = score.value if score else None
            record[f"{prefix}ci95"] = score.ci95 if score else None
        return record

    records = [
        line(as_record(row.arm), row, [r for r in results.results if r.arm == row.arm])
        for row in results.overall
    ] + [
        line(
            {"features": None, "model": name, "paradigm": None if name == "mean" else "local"},
            results.baselines_overall.get(name),
            rows,
        )
        for name in BASELINES
        if (rows := [row for row in results.baselines if row.baseline == name])
    ]
    # The space keeps a site from taking another column's title.
    shown = (site for site in results.protocol.sites if site not in results.privacy.hidden_scores)
    sites = {f"{site} ": estimate(f"{site} {key}", f"{site} ci95") for site in shown}
    return Table(key.replace("_", "-"), {**_ARM, "All sites": estimate(key), **sites}, records)


def _chosen_rows(results: ScreeningResults) -> list[ArmSiteScore]:
    rows = [row for row in results.results if row.arm in results.chosen.values()]
    return sorted(rows, key=lambda row: row.site)


def site_gains(results: ScreeningResults) -> Table:
    values = {(row.paradigm, row.site): row.value for row in _chosen_rows(results)}
    records = [
        {"site": site, "paradigm": paradigm, "local": values["local", site], **as_record(entry)}
        | {"joined": values[paradigm, site], "verdict": _GAINS.get(entry.verdict, entry.verdict)}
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
    return Table("site-gains", columns | _gap(results), records)


def _against_local(results: ScreeningResults) -> Table:
    columns = {**_ARM, "Against local": field("conclusion"), **_gap(results)}
    return Table("against-local", columns, [as_record(row) for row in results.against_local])


def _errors(results: ScreeningResults) -> Table:
    named = {paradigm: best(results, paradigm) for paradigm in results.chosen}
    keys = {"rmse", "ci95", "mae", "mae_ci95", "correlation", "correlation_ci95"}
    records = [
        {"model": name} | score.model_dump(include=keys)
        for name, score in {**named, **results.baselines_overall}.items()
    ]
    columns = {
        "Model": field("model"),
        "RMSE": estimate("rmse"),
        "MAE": estimate("mae", "mae_ci95"),
        "Correlation": estimate("correlation", "correlation_ci95"),
    }
    return Table("errors", columns, records)


def _left_out(results: ScreeningResults) -> Table:
    records = []
    if found := results.leave_one_site_out:
        joined = {r.site: r for r in _chosen_rows(results) if r.paradigm == "federated"}
        pairs = [(site, joined[site], score) for site, score in found.sites.items()]
        overall = [("All sites", best(results, "federated"), found.overall)]
        records = [
            {"site": site, "joined": before.value, "joined_ci95": before.ci95}
            | {"left_out": after.value, "left_out_ci95": after.ci95}
            for site, before, after in [*pairs, *overall]
        ]
    columns = {
        "Site": field("site"),
        "When it took part": estimate("joined", "joined_ci95"),
        "When it was left out": estimate("left_out", "left_out_ci95"),
    }
    return Table("leave-one-site-out", columns, records)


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

    key = f"cv_{lead_key(results)}"
    records = [
        {**as_record(row.arm), key: getattr(row, key), **row.settings}
        | {"all": dict(row.settings), "chosen": row.arm in results.chosen.values()}
        for row in results.overall
    ]
    columns: dict[str, Column] = {
        "Cross-validated": field(key, ".3f"),
        "Stands for its paradigm": lambda r: "yes" if r["chosen"] else NOTHING,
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
    } | ({} if results.target else {"Speakers by label": field("labels")})
    if any(record["note"] for record in records):
        columns["Note"] = field("note")
    return Table("data", columns, records)
