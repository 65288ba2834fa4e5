"""These download two piper voices."""

import numpy as np

from fcpfl_app.corpus import demo
from fcpfl_app.corpus.manifest import read_manifest
from fcpfl_app.corpus.synthesis import Speaker, Synthesiser
from fcpfl_app.features import acoustic


def test_impairment_slows_and_adds_pauses_and_the_seed_decides():
    synthesiser, text = Synthesiser(), "my sister kept the small key for the trip last week"
    clear, impaired, again = (
        synthesiser.say(text, Speaker(0, 1.0, level), np.random.default_rng(3))
        for level in (0, 1, 1)
    )
    assert len(impaired) > 1.3 * len(clear)
    assert acoustic.measure(impaired)["pause-rate"] > acoustic.measure(clear)["pause-rate"]
    assert np.array_equal(impaired, again)


def test_the_corpus_is_made_once_and_labelled_synthetic(monkeypatch, tmp_path):
    monkeypatch.setenv("FCPFL_CACHE", str(tmp_path))
    monkeypatch.setattr(demo, "_people", lambda: [("server", "train", "mild", 2)])
    rows = read_manifest(demo.or_demo(""))
    assert [row.synthetic and row.audio.is_file() for row in rows] == [True, True]
    monkeypatch.setattr(demo, "Synthesiser", None)
    assert read_manifest(demo.or_demo("")) == rows
