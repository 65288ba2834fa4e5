"""Each of a screening report's tables, read out of the results."""

from collections.abc import Callable

from fcpfl_app.report.screening_finding import BASELINES, VERDICTS, is_arm
from fcpfl_app.report.table import NOTHING, Record, Table, field, gap, p_value

_KEYS = ("features", "model", "paradigm")
_ARM = {key.title(): field(key) for key in _KEYS}
_TEST = {"Difference in points (95% interval)": gap, "Adjusted p": p_value("p_adjusted")}
_FEATURES_SHOWN = 8


def score(prefix: str = "") -> Callable[[Record], str]:
    def show(record: Record) -> str:
        bounds = record.get(f"{prefix}ci95")
        reach = " ({:.2f}\u2013{:.2f})".format(*bounds) if bounds else ""
        return field(f"{prefix}macro_f1", ".2f")(record) + reach

    return show


def _arm(record: Record) -> Record:
    return {key: record[key] for key in _KEYS}


def main(results: Record) -> Table:
    """The paper's Table 3."""

    def line(name: Record, overall: Record, rows: list[Record]) -> Record:
        scores = [("", overall), *((f"{row['site']} ", row) for row in rows)]
        keys = ("macro_f1", "ci95")
        return {**name, **{prefix + k: row.get(k) for prefix, row in scores for k in keys}}

    records = [
        line(_arm(row), row, [r for r in results["results"] if is_arm(r, _arm(row))])
        for row in results["overall"]
    ] + [
        line(
            {"features": None, "model": name, "paradigm": "local"},
            results["baselines_overall"].get(name, {}),
            rows,
        )
        for name in BASELINES
        if (rows := [row for row in results["baselines"] if row["baseline"] == name])
    ]
    sites = {f"{site} ": score(f"{site} ") for site in results["protocol"]["sites"]}
    return Table("macro-f1", {**_ARM, "All sites": score(), **sites}, records)


def joining(results: Record) -> Table:
    def of(paradigm: str, site: str) -> float:
        wanted = results["chosen"][paradigm] | {"site": site}
        return float(next(row for row in results["results"] if is_arm(row, wanted))["macro_f1"])

    records = [
        {"site": site, "paradigm": paradigm, "local": of("local", site), **entry}
        | {"joined": of(paradigm, site), "verdict": VERDICTS[entry["verdict"]]}
        for paradigm, sites in results["site_gains"].items()
        for site, entry in sites.items()
    ]
    columns = {
        "Site": field("site"),
        "Paradigm": field("paradigm"),
        "Verdict": field("verdict"),
        "Alone": field("local", ".2f"),
        "Joined": field("joined", ".2f"),
    }
    return Table("site-gains", columns | _TEST, records)


def against_local(results: Record) -> Table:
    columns = {**_ARM, "Against local": field("verdict"), **_TEST}
    return Table("against-local", columns, results["against_local"])


def chosen_rows(results: Record) -> list[Record]:
    arms = results["chosen"].values()
    rows = [row for row in results["results"] if any(is_arm(row, arm) for arm in arms)]
    return sorted(rows, key=lambda row: row["site"])


def classes(results: Record) -> Table:
    def pair(label: str) -> Callable[[Record], str]:
        parts = [field(f"{kind} {label}", ".2f") for kind in ("precision", "recall")]
        return lambda r: " / ".join(part(r) for part in parts) if r["classes"] else "withheld"

    records = [
        dict(row)
        | {
            f"{kind} {label}": value
            for label, found in (row["classes"] or {}).items()
            for kind, value in found.items()
        }
        for row in chosen_rows(results)
    ]
    columns = {
        "Site": field("site"),
        "Paradigm": field("paradigm"),
        "Accuracy": field("accuracy", ".2f"),
        "UAR": field("uar", ".2f"),
        **{f"{label}: precision / recall": pair(label) for label in results["labels"]},
    }
    return Table("classes", columns, records)


def confusion(results: Record, site: str, number: int) -> Table:
    labels, seeds = results["labels"], results["config"]["test-seeds"]
    records = [
        {"site": site, "paradigm": row["paradigm"], "truth": truth}
        | {f"called {label}": count / seeds for label, count in zip(labels, counts, strict=True)}
        for row in chosen_rows(results)
        if row["site"] == site and row["confusion"]
        for truth, counts in zip(labels, row["confusion"], strict=True)
        if any(counts)
    ]
    columns = {"Paradigm": field("paradigm"), "Truth": field("truth")}
    called = {f"Called {label}": field(f"called {label}", ".1f") for label in labels}
    return Table(f"confusion-{number}", columns | called, records)


def importance(results: Record, arm: Record) -> Table:
    by_site = {row["site"]: row["values"] for row in results["importance"] if is_arm(row, arm)}
    # A local PCA has as many dimensions as its site's data allows.
    names = dict.fromkeys(name for values in by_site.values() for name in values)
    ranked = sorted(names, key=lambda name: -sum(v.get(name, 0) for v in by_site.values()))
    records = [
        {"feature": name} | {f"at {site}": values.get(name) for site, values in by_site.items()}
        for name in ranked[:_FEATURES_SHOWN]
    ]
    columns = {f"At {site}": field(f"at {site}", "+.2g") for site in by_site}
    return Table(f"features-{arm['paradigm']}", {"Feature": field("feature"), **columns}, records)


def tuning(results: Record) -> Table:
    def shown(value: object) -> str:
        return f"{value:.3g}" if isinstance(value, float) else str(value)

    records = [
        {**_arm(row), "cv_macro_f1": row["cv_macro_f1"], **row["settings"], "all": row["settings"]}
        | {"chosen": _arm(row) in results["chosen"].values()}
        for row in results["overall"]
    ]
    columns: dict[str, Callable[[Record], str]] = {
        "Cross-validated": field("cv_macro_f1", ".3f"),
        "Best of its paradigm": lambda r: "yes" if r["chosen"] else NOTHING,
        "Settings": lambda r: ", ".join(f"{k} {shown(v)}" for k, v in r["all"].items()),
    }
    return Table("tuning", {**_ARM, **columns}, records)


def data(results: Record) -> Table:
    records = [
        {"site": name}
        | {f"{s}_{k}": a[k] for s, a in site["splits"].items() for k in ("speakers", "utterances")}
        | {"labels": ", ".join(f"{label} {count}" for label, count in site["labels"].items())}
        | {
            "note": "; ".join(
                [f"{count} left out: {why}" for why, count in site["left_out"].items()]
                + [f"{split} withheld: too few speakers" for split in site["withheld"]]
            )
        }
        for name, site in results["protocol"]["sites"].items()
    ]
    columns = {
        "Site": field("site"),
        "Train speakers": field("train_speakers"),
        "Test speakers": field("test_speakers"),
        "Speakers by label": field("labels"),
    }
    if any(record["note"] for record in records):
        columns["Note"] = field("note")
    return Table("data", columns, records)
