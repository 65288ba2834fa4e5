"""What `fcpfl adapt` gains for each patient alone, on rows that it is never given.

    python -m benchmarks.patients MODEL MANIFEST.csv WORK [--utterances 20] [--config FILE]

The manifest's `split` column gives each patient's test rows. Finished patients are skipped.
WORK holds patient data.
"""

import argparse
import csv
import json
import random
from pathlib import Path

from fcpfl_app import adapt, evaluate
from fcpfl_app.base.files import write_atomically

Rows = list[dict[str, str]]


def patients_of(manifest: Path) -> dict[str, Rows]:
    """The speakers who have rows both to adapt on and to test."""
    found: dict[str, Rows] = {}
    with manifest.open(encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file):
            audio = str(manifest.parent.absolute() / row["audio"])
            found.setdefault(row["speaker"], []).append(row | {"audio": audio})
    return {
        name: rows
        for name, rows in found.items()
        if {"train", "test"} <= {row["split"] for row in rows}
    }


def given_to_adapt(rows: Rows, utterances: int | None) -> Rows:
    if utterances is None:
        return [row for row in rows if row["split"] != "test"]
    # Without splits, `adapt` holds back some of these few, as it would for a new patient.
    drawn = random.Random(0).sample([row for row in rows if row["split"] == "train"], utterances)
    return [{column: cell for column, cell in row.items() if column != "split"} for row in drawn]


def saved(path: Path, rows: Rows) -> Path:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def measure(
    model: str, rows: Rows, utterances: int | None, folder: Path, config: Path | None
) -> dict[str, int]:
    result, adapted = folder / "result.json", folder / "adapted"
    if not result.exists():
        folder.mkdir(parents=True, exist_ok=True)
        given = given_to_adapt(rows, utterances)
        if not adapted.exists():
            adapt(
                model, saved(folder / "given.csv", given), out=adapted, curve=False, config=config
            )
        test = saved(folder / "test.csv", [row for row in rows if row["split"] == "test"])
        before, after = (evaluate(each, test, config=config) for each in (model, adapted / "model"))
        found = {"given": len(given), "words": before.words}
        write_atomically(
            result, json.dumps(found | {"before": before.errors, "after": after.errors})
        )
    return json.loads(result.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("manifest", type=Path)
    parser.add_argument("work", type=Path, help="one folder for each model and --utterances")
    parser.add_argument("--utterances", type=int)
    parser.add_argument("--patient", action="append")
    parser.add_argument("--config", type=Path, help="for adapting and scoring")
    arguments = parser.parse_args()
    patients, found = patients_of(arguments.manifest), []
    for name in arguments.patient or patients:
        folder = arguments.work / str(list(patients).index(name))
        found.append(
            measure(arguments.model, patients[name], arguments.utterances, folder, arguments.config)
        )
        print(name, json.dumps(found[-1]), flush=True)
    print("all", json.dumps({key: sum(each[key] for each in found) for key in found[0]}))


if __name__ == "__main__":
    main()
