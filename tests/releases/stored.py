"""Opening what a release stored, and observing the code at hand through its public surface.

`pin.py` records these observations with a release, and the tests repeat them with today's code.
"""

import csv
import json
import re
import tomllib
from pathlib import Path

from tests.cli.in_process import fcpfl
from tests.grid import LocalGrid

HERE = Path(__file__).parent
ARCHIVE = "stored.tar.xz"
MADE_IN = "/tmp/fcpfl-release"  # runs store absolute paths, so they are made in a neutral place
SITES = ("north", "south")
# Objects whose keys are names from the data, such as sites, and not fields.
_KEYED_BY_DATA = re.compile(
    r"(.*\.)?(methods|sites|site_weights|profiles|groups|groups\.\*|classes|values|labels|slots"
    r"|probabilities|reasons|outside_alphabet|left_out|xie_beni|selection|stability)"
)


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def read_table(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def output(*arguments):
    done = fcpfl(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def json_lines(*arguments):
    return [json.loads(line) for line in output(*arguments, "--json").splitlines()]


def keys_of(run, root):
    """A run's config, for data that has been moved to `root`."""
    keys = tomllib.loads((run / "config.toml").read_text(encoding="utf-8"))
    del keys["format"]
    return keys | {key: keys[key].replace(MADE_IN, str(root)) for key in ("manifest", "backbone")}


def grid_for(name, root, keys, **options):
    """Runs whose names start with `real-` have the stored hospitals as their sites."""
    if not name.startswith("real-"):
        return LocalGrid.simulating(keys["manifest"], **options)
    nodes = [{"policy": str(root / "sites" / site / "site.toml")} for site in SITES]
    return LocalGrid(nodes, {"site-manifest": keys.get("site-manifest", "")}, **options)


def use(root, command, model, *options):
    """What `transcribe` or `predict` gives for each recording that no run has heard."""
    audio = sorted((root / "unheard" / command).glob("*.flac"))
    lines = json_lines(command, root / model, *audio, *options)
    return [line | {"audio": Path(line["audio"]).name} for line in lines]


def adapt(root, model, out, *options):
    settings = ["--config", root / "runs/fcpfl/config.toml", "--set", "local-epochs=2"]
    output("adapt", root / model, root / "speech/newcomer.csv", "--out", out, *settings, *options)
    return read_json(out / "adaptation.json")


def inspections(root, scratch):
    """The output of each `--json` command that needs no model."""
    backbone, out = ["--set", f"backbone={root / 'backbone'}"], ["--out", scratch / "kaldi.csv"]
    return {
        "check asr": json_lines("check", root / "speech/faulty.csv", *backbone),
        "check screening": json_lines("check", root / "voices/manifest.csv"),
        "import": json_lines("import", "kaldi", root / "kaldi", *out),
        "audit": json_lines("audit", root / "sites/north"),
    }


def fields(value, path=""):
    """Every key path, as in `methods.*.history[].loss`."""
    if isinstance(value, list):
        return {found for item in value for found in fields(item, f"{path}[]")}
    if not isinstance(value, dict):
        return set()
    found = set()
    for key, item in value.items():
        inner = f"{path}.{'*' if _KEYED_BY_DATA.fullmatch(path) else key}".lstrip(".")
        found |= {inner} | fields(item, inner)
    return found


def printed_fields(lines):
    return {found for line in lines for found in fields(line)}


def contents(folder):
    """The fields of each documented JSON file of a run or an adapted folder, and its columns."""
    names = ("results.json", "assignment.json", "adaptation.json", "model/model.json")
    found = {name: fields(read_json(folder / name)) for name in names if (folder / name).exists()}
    for path in sorted(folder.glob("tables/*.csv")):
        found[f"tables/{path.name}"] = {column for row in read_table(path) for column in row}
    return found
