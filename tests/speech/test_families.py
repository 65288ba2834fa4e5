"""The contract that every recogniser family must pass. A new one adds a line to `tiny_models`."""

import json
from pkgutil import resolve_name

import jiwer
import numpy as np
import pytest

import fcpfl_app
from fcpfl_app.base.errors import InputError
from fcpfl_app.corpus.manifest import read_manifest
from fcpfl_app.protocol.recognition import TrainRequest
from fcpfl_app.recognition import training
from fcpfl_app.recognition.usable import usable_rows
from fcpfl_app.speech import adapters, families
from fcpfl_app.speech.backbone import copy_backbone
from fcpfl_app.speech.runner import Runner
from fcpfl_app.speech.spec import ModelSpec
from tests.builders import rows_of, sing, write_manifest
from tests.checks import distance
from tests.conftest import Finished
from tests.grid import LocalGrid
from tests.recognition.test_training import RECIPE, utterance

NAMES = sorted({resolve_name(family).family for family in families.FAMILIES.values()})
SPEC = ModelSpec(backbone="", tuning="lora", frozen_layers=0, lora_rank=4, language="en")
TEXTS = ("AB CD", "EA DC", "CB AE D")
SPOKEN = [
    utterance(text, sing(text, np.random.default_rng(n), pause=0.2 + 0.1 * n))
    for n, text in enumerate(TEXTS)
]
CLIPS = [item.clip for item in SPOKEN]


@pytest.fixture(params=NAMES)
def backbone(request, tiny_models):
    return families.find(str(tiny_models[request.param])).speaking("en")


def results(recogniser, weights, clips, mix=None):
    return [found for _, found in sorted(Runner(recogniser, None).recognise(weights, clips, mix))]


def test_it_learns_and_then_transcribes_alike_alone_and_in_a_batch(backbone):
    recogniser = backbone.load(SPEC.model_copy(update={"tuning": "full"}), "cpu")
    examples = training.examples_of(Runner(recogniser, None), SPOKEN, [1, 1, 1], False)
    rate = 0.01 if backbone.family == "whisper" else 0.001  # the others know the tones already
    steady = {"epochs": 25, "batch_seconds": 9.0, "dropout": 0.0, "layer_drop": 0.0}
    recipe = RECIPE.model_copy(update={**steady, "learning_rate": rate})
    weights = training.train(recogniser, recogniser.initial_weights(0), examples, recipe, 0).weights
    together = results(recogniser, weights, CLIPS)
    for text, clip, found in zip(TEXTS, CLIPS, together, strict=True):
        assert backbone.scoring_text(found.hypothesis.text) == text.lower()
        edges = [0, *np.ravel(found.hypothesis.times), clip.seconds + 0.05]
        assert len(found.hypothesis.times) == len(text.split())
        assert (np.diff(edges) >= 0).all()
        (alone,) = results(recogniser, weights, [clip])
        assert alone.hypothesis[:2] == found.hypothesis[:2]
        assert dict(alone.hypothesis.written) == pytest.approx(dict(found.hypothesis.written), 1e-4)
        assert alone.embedding.shape == (backbone.embedding_width,)
        assert alone.embedding == pytest.approx(found.embedding, abs=1e-4)


def test_it_gives_each_utterance_its_own_loss(backbone):
    recogniser = backbone.load(SPEC, "cpu")
    examples = training.examples_of(Runner(recogniser, None), SPOKEN, [1, 1, 1], False)
    states, targets = [e.states() for e in examples], [e.target for e in examples]
    alone = [recogniser.losses([s], [t]).item() for s, t in zip(states, targets, strict=True)]
    assert recogniser.losses(states, targets).tolist() == pytest.approx(alone, rel=1e-3, abs=1e-3)
    assert backbone.fits(backbone.alphabet.normalise(TEXTS[0]), CLIPS[0].samples)
    assert not backbone.fits(backbone.alphabet.normalise("ABCDE" * 200), CLIPS[0].samples)


def test_training_reaches_only_the_cluster_adapters_in_the_mix(backbone):
    recogniser = backbone.load(SPEC, "cpu")
    start, mix = adapters.with_clusters(recogniser.initial_weights(0), 2, 0), np.eye(2)[[0, 0, 0]]
    examples = training.examples_of(Runner(recogniser, None), SPOKEN, [1, 1, 1], True, mix)
    trained = training.train(recogniser, start, examples, RECIPE, 0).weights
    (_, before), (_, after) = adapters.unstack(start), adapters.unstack(trained)
    moved = [any((a[k] != b[k]).any() for k in a) for a, b in zip(before, after, strict=True)]
    assert moved == [True, False]
    first, second = results(recogniser, trained, CLIPS[:1] * 2, np.eye(2))
    assert first.embedding != pytest.approx(second.embedding, abs=1e-4)


def test_a_copy_is_the_same_model(backbone, tmp_path):
    copy_backbone(backbone, tmp_path / "copy")
    assert families.find(str(tmp_path / "copy")).digest == backbone.digest


def test_the_scored_rows_and_their_words_do_not_depend_on_it(backbone, corpus, tmp_path):
    texts = {
        "It\u2019s 21, caf\u00e9!": "it's twenty one cafe",
        "\u6211 abc": "\u6211 abc",
        "ab " * 9: " ".join(["ab"] * 9),
        "?": "",
        "a" * 500: None,  # nobody says that in two seconds
    }
    rows = [{**r, "text": t, "split": "test"} for r, t in zip(rows_of(corpus), texts, strict=False)]
    usable = usable_rows(read_manifest(write_manifest(tmp_path / "m.csv", rows)), None, backbone)
    assert [backbone.scoring_text(u.row.text) for u in usable.usable] == list(texts.values())[:-1]


def test_it_refuses_a_language_that_it_does_not_know(backbone):
    assert backbone.speaking("en_gb").language == "en-GB"
    with pytest.raises(InputError, match="does not know the language 'ru'"):
        backbone.speaking("rus")


@pytest.fixture(scope="module")
def few(corpus, tmp_path_factory):
    """Two sites, and one row from each speaker."""
    rows = {row["speaker"]: row for row in rows_of(corpus) if row["site"] != "west"}
    return write_manifest(tmp_path_factory.mktemp("few") / "m.csv", list(rows.values()))


@pytest.mark.parametrize("family", [name for name in NAMES if name != "wav2vec2"])
@pytest.mark.slow
def test_the_methods_run_resume_export_and_adapt(study, few, tiny_models, family, tmp_path):
    """Each way in which a method uses a model. The other tests of runs use wav2vec2."""
    keys = {"backbone": str(tiny_models[family]), "clusters": 2, "warmup_epochs": 1}
    keys |= {"features": "embedding+word-rate", "batch_seconds": 12.0, "learning_rate": 0.003}
    keys |= {"decoder": "beam"} if family == "whisper" else {}
    hard = "cpfl-embs" if family == "whisper" else "cpfl-chardiv"
    unbroken = study(few, methods=f"fcpfl,fcpfl-plus,{hard}", **keys)
    assert {unbroken.results["methods"][name]["words"] for name in ("fcpfl-plus", hard)} == {8}
    assert unbroken.results["decoder"]["kind"] == "greedy"
    study(few, out=(out := tmp_path / "run"), rounds=1, **keys)
    resumed = study(few, out=out, resume=True, **keys)
    assert len(resumed.grid.tasks(TrainRequest)) == 2
    assert distance(resumed.models(), unbroken.models()) == 0

    tests, model = [r for r in rows_of(few) if r["split"] == "test"], fcpfl_app.load(out / "model")
    heard = [model.transcribe(row["audio"]).text.upper() for row in tests]
    cer = jiwer.cer([row["text"] for row in tests], heard)
    assert all(heard)
    assert resumed.results["methods"]["fcpfl"]["cer"] == pytest.approx(cer)

    rows = [
        {**row, "site": "", "split": row["split"].replace("dev", "train")} for row in rows_of(few)
    ]
    local = write_manifest(tmp_path / "local.csv", rows)
    adapted = fcpfl_app.adapt(out / "model", local, out=tmp_path / "adapted", rounds=1)
    assert json.loads((adapted.folder / "adaptation.json").read_text())["before"][
        "cer"
    ] == pytest.approx(cer)
    assert distance(Finished(adapted.folder, None).models(), resumed.models()) > 0


def test_chardiv_is_refused_first_without_frame_posteriors(study, few, tiny_models):
    grid = LocalGrid.simulating(few)
    with pytest.raises(InputError, match="cpfl-chardiv needs a probability for each frame"):
        study(few, backbone=str(tiny_models["whisper"]), method="cpfl-chardiv", grid=grid)
    assert {envelope.body.wire_name for envelope in grid.sent} == {"Hello"}
