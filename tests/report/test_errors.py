import base64
import csv
import io
import re
import shutil

import jiwer
import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import sync_playwright

from fcpfl_app import InputError, evaluate, load
from fcpfl_app.metrics.alignment import align
from fcpfl_app.metrics.counts import Scored, count
from tests.builders import rows_of, write_manifest

NAME = '<img src=x onerror="alert(1)">' + "W" * 60
TEXTS = st.lists(st.sampled_from("abc"), max_size=6).map(" ".join)


@given(TEXTS, TEXTS)
def test_an_alignment_holds_both_texts_and_the_counted_errors(said, written):
    pairs = align(item := Scored("s", said, written))
    assert [pair.said for pair in pairs if pair.said] == said.split()
    assert [pair.written for pair in pairs if pair.written] == written.split()
    assert sum(pair.kind != "equal" for pair in pairs) == count(item)[0]


@pytest.fixture(scope="module")
def analysed(plain, corpus, tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("errors"), rows_of(corpus)
    test = [row for row in rows if row["split"] == "test"]
    test[0] |= {"speaker": NAME, "text": "BAD " + test[0]["text"] + " BED BEE"}
    test[1]["text"] = next(row["text"] for row in rows if row["split"] == "train")
    manifest = write_manifest(folder / "m.csv", rows)
    return (
        evaluate(plain.folder / "model", manifest, out=folder / "e.html"),
        folder / "e.html",
        test,
    )


def test_the_counts_are_jiwers_and_each_button_holds_its_recording(analysed, plain):
    found, path, test = analysed
    page, model = " ".join(path.read_text().split()), load(plain.folder / "model", vad=False)
    heard = [model.transcribe(row["audio"]).text for row in test]
    counts = jiwer.process_words([row["text"] for row in test], heard)
    assert f"It made {found.errors} errors in {found.words} words" in page
    assert (
        f"replaced {counts.substitutions} words (substitutions), missed {counts.deletions}" in page
    )
    assert f"added {counts.insertions} (insertions)" in page
    assert ">seen<" in page and ">unseen<" in page and "Keep it at this site" in page
    clips = re.findall(r'class="label">(\S+?), .*?base64,(.*?)"', page)
    assert len(clips) == sum(text != row["text"] for text, row in zip(heard, test, strict=True))
    for name, content in clips:
        (original,) = (row["audio"] for row in test if row["audio"].endswith(name))
        sound = soundfile.read(io.BytesIO(base64.b64decode(content)))[0]
        assert np.allclose(sound, soundfile.read(original)[0], atol=1e-4)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_a_browser_plays_the_speech_and_clips_nothing(analysed):
    with sync_playwright() as driver:
        flags = ["--host-resolver-rules=MAP * ~NOTFOUND", "--disable-background-networking"]
        page = driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=flags
        ).new_page()
        page.goto(analysed[1].as_uri())
        page.wait_for_function("() => document.querySelector('audio').duration > 0.5")
        assert NAME in page.inner_text("main") and not page.query_selector("img")
        for width in (390, 1280):
            page.set_viewport_size({"width": width, "height": 800})
            boxes = "[document.documentElement, ...document.querySelectorAll('.scroll')]"
            assert page.evaluate(f"{boxes}.every(box => box.scrollWidth <= box.clientWidth)")


def test_an_existing_page_is_kept(analysed, plain, corpus):
    with pytest.raises(InputError, match="already exists"):
        evaluate(plain.folder / "model", corpus, out=analysed[1])


def test_each_site_has_a_page_of_its_own_patients_only(plain):
    for site in plain.folder.glob("sites/*"):
        with (site / "transcripts/fcpfl.csv").open(encoding="utf-8-sig") as file:
            own = {row["speaker"] for row in csv.DictReader(file)}
        page = (site / "errors/fcpfl.html").read_text()
        assert set(re.findall(r"secretperson\d+", page)) == own != set()
        errors = plain.results["methods"]["fcpfl"]["sites"][site.name]["errors"]
        assert f"It made {errors} error" in page
    assert len(list(plain.folder.glob("sites/*/errors/pretrained.html"))) == 3
