import csv
import json
import re
import shutil
import subprocess

import pytest

from fcpfl_app.report import latex, paper
from fcpfl_app.report.chart import Chart
from fcpfl_app.report.table import Table, field
from tests.cli.in_process import fcpfl

needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")


def compiled(folder):
    """The log, in which each page's boxes are listed with their letters."""
    show = r"\tracingoutput1\showboxdepth99\showboxbreadth9999\input{report.tex}"
    command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "-jobname=report", show]
    done = subprocess.run(command, cwd=folder, capture_output=True, stdin=subprocess.DEVNULL)
    log = (folder / "report.log").read_text(errors="replace")
    assert done.returncode == 0, log[-1500:]
    assert "Missing character" not in log and "too large" not in log
    return log


def letters(log):
    return "".join(re.findall(r"^\.+\\(?:OT1|TS1|OMS|OML)/\S+ (\S)", log, re.M))


@needs_latex
@pytest.mark.parametrize("task", ["asr", "screening"])
def test_a_runs_tables_figures_and_methods_compile(plain, screen, task, tmp_path):
    run = plain if task == "asr" else screen(drawn=True, test_seeds=1, models="xgboost")
    out = tmp_path / "out"
    assert fcpfl("report", run.folder, "--out", out).returncode == 0
    names = {path.stem for path in out.glob("tables/*.csv")}
    assert names == {path.stem for path in (run.folder / "tables").glob("*.tex")} != set()
    figures = list(run.folder.glob("figures/*.pdf"))
    assert len(figures) == (run.folder / "report.html").read_text().count("<svg") > 0
    assert all(b"/Type3" not in path.read_bytes() for path in figures)
    text = letters(compiled(out))
    if task == "asr":
        assert f"{100 * run.results['methods']['fcpfl']['wer']:.1f}%" in text


def test_the_methods_are_filled_in_from_the_run(plain):
    text = (plain.folder / "methods.txt").read_text()
    for fact in (
        "3 simulated sites",
        "a training set of 27 utterances",
        "a test set of 12 utterances",
        "LoRA adapters of rank 4",
        "learning rate was 0.01",
        "2 rounds of 1 local epoch",
        "gave 3 clusters",
        "greedy decoding",
        "no differential privacy",
    ):
        assert fact in text
    assert str(plain.folder.parent.parent) not in text


def test_a_users_own_and_edited_files_are_kept_and_our_old_ones_go(tmp_path):
    def write(name, methods):
        return paper.write(tmp_path, [], {name: Chart("", name.encode())}, str, methods)

    (tmp_path / "figures").mkdir()
    (tmp_path / "figures/mine.pdf").write_text("mine")
    assert write("old", "First.") == []
    (tmp_path / "methods.tex").write_text("edited")
    assert write("new", "Second.") == [tmp_path / "methods.tex"]
    assert {path.name for path in tmp_path.glob("figures/*")} == {"mine.pdf", "new.pdf"}
    assert [(tmp_path / f"methods.{end}").read_text() for end in ("tex", "txt")] == [
        *("edited", "Second.\n")
    ]


@needs_latex
def test_users_text_stays_text(tmp_path):
    every = "".join(map(chr, range(33, 0x250)))
    names = [r"\input{x}", "[a]", "*b", "50% & $x^2_#~", "a--b", "北京 Київ", "c\n\nd\x00\u202e"]
    records = [{"site": name} for name in [*names, *re.findall(".{1,30}", every)]]
    table = Table(r"a/b\c %", {"[Site] " * 5: field("site")}, records * 3, "% label")
    paper.write(tmp_path, [table], {}, lambda table: table.name, " ".join(names))
    text = letters(compiled(tmp_path))
    for shown in ("input", "[a]*b50%&$x", "a--b", "[U+5317]", "%label"):
        assert shown in text
    assert "北" in latex.escape("北")  # for XeLaTeX


@needs_latex
def test_runs_stand_side_by_side(plain, screen, tmp_path):
    one = shutil.copytree(
        plain.folder, tmp_path / "<b>&one/run", ignore=shutil.ignore_patterns("*/")
    )
    other = shutil.copytree(one, tmp_path / "other/run")
    results = plain.results
    results["config"]["seed"], results["methods"]["fcpfl"]["wer"] = 7, 0.123
    results["protocol"]["sites"]["north"]["splits"]["test"]["utterances"] += 1
    (other / "results.json").write_text(json.dumps(results))
    out = tmp_path / "out"
    assert fcpfl("report", one, other, "--out", out).returncode == 0
    page = (out / "report.html").read_text()
    assert "different test sets" in page and "<b>" not in page and str(tmp_path) not in page
    with (out / "tables/scores.csv").open(encoding="utf-8-sig") as file:
        row = next(row for row in csv.DictReader(file) if row["method"] == "fcpfl")
    wanted = [plain.results["methods"]["fcpfl"]["wer"], 0.123]
    assert [float(row["run_1"]), float(row["run_2"])] == wanted
    assert (out / "tables/config.csv").read_text().splitlines()[1:] == ["seed,0,7"]
    assert "12.3%" in letters(compiled(out))
    screening = screen(test_seeds=1, models="mlp", paradigms="local").folder
    for arguments, message in [
        ((one, other), "Add --out"),
        ((one, other, "--out", out), "already exists"),
        ((one, one, "--out", tmp_path / "new"), "twice"),
        ((one, screening, "--out", tmp_path / "new"), "one kind"),
    ]:
        done = fcpfl("report", *arguments)
        assert (done.returncode, message in done.stderr) == (2, True)
