import csv
import json
import shutil
import subprocess
import sys
import zipfile
from io import BytesIO

import pytest
from flwr.cli.build import build_fab_from_disk
from playwright.sync_api import sync_playwright

from baselines import METHODS
from fcpfl_app.launch.simulation import copy_app
from fcpfl_app.metrics.results import parse_results
from fcpfl_app.report.page import write_report
from tests.builders import rows_of, write_manifest
from tests.cli.running import fcpfl

NAMES = {"north": "<b>&", "south": "=1+1", "west": "Zürich $x^2$"}


@pytest.fixture(scope="module")
def compared(study, corpus, tmp_path_factory):
    rows = [
        {
            **row,
            "site": NAMES.get(row["site"], row["site"]),
            "sex": f"@<i>{row['sex']}",
            "synthetic": "yes",
        }
        for row in rows_of(corpus)
    ]
    manifest = write_manifest(tmp_path_factory.mktemp("odd") / "m.csv", rows)
    return study(
        manifest, drawn=True, methods=",".join(METHODS), rounds=1, group_by="sex", features="auto"
    )


@pytest.fixture(scope="module")
def visit():
    """Opens a report in Chromium, and fails on any request or console error."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on PATH")
    quiet = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=quiet)

        def open_page(folder, width=1100):
            page, events = browser.new_page(viewport={"width": width, "height": 800}), []
            for event in ("request", "console", "pageerror"):
                page.on(event, lambda item: events.append(getattr(item, "url", item)))
            address = (folder / "report.html").as_uri()
            page.goto(address, wait_until="networkidle")
            assert events == [address]
            return page

        yield open_page


def table(run, name):
    with (run.folder / "tables" / f"{name}.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_page_shows_the_results_and_names_stay_text(compared, visit):
    page, methods = visit(compared.folder), compared.results["methods"]
    assert f"fcpfl made {100 * methods['fcpfl']['wer']:.1f} errors" in page.inner_text("h1")
    assert "synthetic" in page.inner_text("h1")
    assert set(page.locator("#site-gains tbody th").all_inner_texts()) == set(NAMES.values())
    assert page.locator("b, i, script").count() == 0
    assert "sex: @<i>F" in page.inner_text("#groups")
    shown = page.locator("#methods tbody tr td:nth-child(2)").all_inner_texts()
    assert [cell.split()[0] for cell in shown] == [f"{m['wer']:.1%}" for m in methods.values()]
    assert page.locator("figure svg").count() == 2
    for name in ("against-fcpfl", "against-local", "clusters", "profiles", "features", "cost"):
        assert page.locator(f"#{name} tbody tr").count() == len(table(compared, name)) > 0


def clipped(page):
    """The tables that would have to be scrolled, or whose text runs out of its cell."""
    script = "all => all.filter(e => e.scrollWidth > e.clientWidth + 1).map(e => e.innerText)"
    return page.locator(".scroll, th, td, p, h1, h2, h3").evaluate_all(script)


def test_the_page_opens_with_each_hospitals_table(compared, visit):
    page, methods = visit(compared.folder, 390), compared.results["methods"]
    assert page.locator("h2").first.inner_text() == "Did each hospital gain by joining?"
    for number, site in enumerate(sorted(NAMES.values())):
        assert page.locator("h3").nth(number).inner_text() == site
        *scores, answer = page.locator("table").nth(number).locator("td").all_inner_texts()
        rates = [methods[name]["sites"][site]["wer"] for name in ("pretrained", "alone", "fcpfl")]
        assert [cell.split()[0] for cell in scores] == [f"{100 * rate:.1f}" for rate in rates]
        assert answer.startswith("There is too little data")  # with two speakers
        gap = compared.results["joining"]["sites"][site]["difference"]
        assert gap == pytest.approx(rates[2] - rates[1])
    assert clipped(page) == []


def test_the_page_fits_a_phone_and_a_sheet_of_paper(compared, visit):
    for width, media in ((360, "screen"), (700, "print")):
        page = visit(compared.folder, width)
        page.emulate_media(media=media)
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_screening_report_has_table_3_and_keeps_names_as_text(screen, voices, visit, tmp_path):
    rows = [{**r, "site": NAMES[r["site"]], "label": f"<i>{r['label']}"} for r in rows_of(voices)]
    run = screen(write_manifest(tmp_path / "m.csv", rows), models="mlp", drawn=True)
    page = visit(run.folder, 360)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert clipped(page) == []
    assert page.locator("b, i, script").count() == 0
    shown = page.locator("#macro-f1 tbody tr td:nth-child(4)").all_inner_texts()
    overall = [*run.results["overall"], *run.results["baselines_overall"].values()]
    assert [cell.split()[0] for cell in shown] == [f"{row['macro_f1']:.2f}" for row in overall]
    for name in ("site-gains", "classes", "confusion-1", "features-personalised", "tuning"):
        assert page.locator(f"#{name} tbody tr").count() == len(table(run, name)) > 0
    assert "not a diagnostic device" in page.inner_text("main")


def test_csv_tables_hold_whole_numbers_and_no_formula(compared):
    assert {row["site"] for row in table(compared, "sites")} == {"<b>&", "'=1+1", NAMES["west"]}
    assert {row["group"] for row in table(compared, "groups")} == {"'@<i>F", "'@<i>M"}
    expected = compared.results["comparisons"]["fcpfl"]
    for row in table(compared, "against-fcpfl"):
        assert float(row["difference"]) == expected[row["method"]]["difference"]


def test_report_rebuilds_the_same_page_from_results_alone(compared, tmp_path):
    assert fcpfl("report", tmp_path).returncode == 2
    shutil.copy(compared.folder / "results.json", tmp_path)
    assert fcpfl("report", tmp_path).returncode == 0
    assert (tmp_path / "report.html").read_text() == (compared.folder / "report.html").read_text()


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"sweep": "clusters=2,3", "methods": "fcpfl,cpfl"}, "cpfl (hard)"),
        ({"sweep": "membership-threshold=0.1,0.4"}, "Primary/valid ratio"),
        ({"sweep": "features=mfcc,auto"}, "mfcc"),
        ({"sweep": "method=pretrained,local"}, "local"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.slow
def test_each_kind_of_sweep_gets_its_figure(study, visit, keys, words):
    page = visit(study(rounds=1, drawn=True, **keys).folder, 390)
    assert clipped(page) == []
    assert words in page.locator("figure svg").first.text_content()
    assert page.locator("#stability").count() == 1


def test_the_page_has_every_table_that_is_written_as_csv(compared, visit):
    shown = visit(compared.folder).locator("table").evaluate_all("all => all.map(t => t.id)")
    assert sorted(shown) == sorted(path.stem for path in compared.folder.glob("tables/*.csv"))


def test_a_name_in_the_results_cannot_become_markup_or_leave_the_folder(plain, visit, tmp_path):
    name = '/../../"><i onclick="x">{{7*7}}'
    text = (plain.folder / "results.json").read_text().replace('"fcpfl"', json.dumps(name))
    write_report(tmp_path / "run", parse_results(json.loads(text)))
    page = visit(tmp_path / "run")
    assert page.locator("i, [onclick]").count() == 0
    assert name in page.inner_text("h1")
    assert name in page.locator("figure [role=img]").first.get_attribute("aria-label")
    assert name in page.locator("figcaption").first.inner_text()
    assert {path.parent for path in tmp_path.rglob("*.csv")} == {tmp_path / "run/tables"}


def test_an_unpacked_bundle_renders_the_report(compared, tmp_path):
    copy_app(tmp_path / "app")
    zipfile.ZipFile(BytesIO(build_fab_from_disk(tmp_path / "app"))).extractall(tmp_path / "fab")
    code = (
        "import sys; from pathlib import Path; from fcpfl_app.report import page; "
        "from fcpfl_app.metrics.results import load_results; "
        "page.write_report(Path('out'), load_results(sys.argv[1])); print(page.__file__)"
    )
    command = [sys.executable, "-c", code, compared.folder]
    source = subprocess.check_output(command, cwd=tmp_path / "fab", text=True)
    assert source.startswith(str(tmp_path / "fab"))
    written = (tmp_path / "fab/out/report.html").read_text()
    assert written == (compared.folder / "report.html").read_text()
