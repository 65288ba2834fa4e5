"""A screening run's results in plain sentences."""

from fcpfl_app.report.finding import absences, listed
from fcpfl_app.report.table import Record

BASELINES = {"majority": "the commonest label", "age-sex": "age and sex alone"}
VERDICTS = {"better": "helped", "worse": "hurt", "no clear difference": "no clear difference"}


def is_arm(record: Record, arm: Record) -> bool:
    return all(record[key] == value for key, value in arm.items())


def best(results: Record, paradigm: str) -> Record:
    return dict(next(r for r in results["overall"] if is_arm(r, results["chosen"][paradigm])))


def headline(results: Record) -> str:
    row = best(results, results["reference"])
    speech = "synthetic speech from " if results["synthetic"] else ""
    reach = " ({:.2f} to {:.2f})".format(*row["ci95"]) if row["ci95"] else ""
    return (
        f"On {speech}{row['speakers']} test speakers, {row['paradigm']} {row['model']} told "
        f"{listed(results['labels'])} apart with a macro-F1 of {row['macro_f1']:.2f}{reach}."
    )


def details(results: Record) -> list[str]:
    def named(name: str) -> str:
        if name in BASELINES:
            return f"{BASELINES[name]} ({results['baselines_overall'][name]['macro_f1']:.2f})"
        return f"{name} training ({best(results, name)['macro_f1']:.2f})"

    forms = {
        "better": "It was clearly better than {}.",
        "worse": "It was clearly worse than {}.",
        "no clear difference": "There is no clear difference between it and {}.",
    }
    tested = results["comparisons"].items()
    return [
        form.format(listed(names, "or" if "no clear" in form else "and"))
        for verdict, form in forms.items()
        if (names := [named(name) for name, entry in tested if entry["verdict"] == verdict])
    ]


def cautions(results: Record) -> list[str]:
    found = ["fcpfl is a research tool, not a diagnostic device."]
    if results["synthetic"]:
        found.append("This run used synthetic speech. Its numbers say nothing about patients.")
    if "age-sex" not in results["baselines_overall"]:
        found.append("Not every site gives ages, so the score may reflect age and not illness.")
    if names := sorted({row["site"] for row in results["results"] if row["one_label"]}):
        found.append(
            f"The test speakers at {listed(names)} all have one label. A constant answer scores "
            "1.00 there, which inflates the mean."
        )
    if names := sorted({row["site"] for row in results["results"] if row["thin"]}):
        found.append(
            f"At {listed(names)} a label has only a few test speakers, so intervals there may be "
            "too narrow."
        )
    return found + absences(results, results["protocol"]["averaged_sites"])
