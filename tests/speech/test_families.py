"""The contract that every recogniser family must pass. A new family adds a line to `backbone`."""

import numpy as np
import pytest

from fcpfl_app.base.errors import InputError
from fcpfl_app.recognition import training
from fcpfl_app.speech import adapters, families
from fcpfl_app.speech.backbone import copy_backbone
from fcpfl_app.speech.runner import Runner
from fcpfl_app.speech.spec import ModelSpec
from tests.builders import sing
from tests.grid import LocalGrid
from tests.recognition.test_export import errors_of
from tests.recognition.test_training import RECIPE, utterance

PLAIN = "tests.speech.plain_family:PlainBackbone"
SPEC = ModelSpec(backbone="", tuning="lora", frozen_layers=0, lora_rank=4)
TEXTS = ("AB CD", "EA DC", "CB AE")
SPOKEN = [
    utterance(text, sing(text, np.random.default_rng(n), pause=0.2 + 0.1 * n))
    for n, text in enumerate(TEXTS)
]
CLIPS = [item.clip for item in SPOKEN]


@pytest.fixture(params=sorted({*families.FAMILIES.values(), PLAIN}))
def backbone(request, tiny, monkeypatch):
    """A tiny model of the family that has learnt the tones."""
    folder = {families.FAMILIES["wav2vec2"]: tiny, PLAIN: tiny}[request.param]
    monkeypatch.setitem(families.FAMILIES, "wav2vec2", request.param)
    return families.find(str(folder))


def results(recogniser, weights, clips, mix=None):
    return [found for _, found in sorted(Runner(recogniser, None).recognise(weights, clips, mix))]


def test_it_transcribes_and_embeds_alike_alone_and_in_a_batch(backbone):
    recogniser = backbone.load(SPEC, "cpu")
    together = results(recogniser, recogniser.pretrained, CLIPS)
    assert [found.hypothesis.text for found in together] == list(TEXTS)
    for clip, found in zip(CLIPS, together, strict=True):
        (alone,) = results(recogniser, recogniser.pretrained, [clip])
        assert alone.hypothesis == found.hypothesis
        assert alone.embedding.shape == (backbone.embedding_width,)
        assert alone.embedding == pytest.approx(found.embedding, abs=1e-4)


def test_it_gives_each_utterance_its_own_loss(backbone):
    recogniser = backbone.load(SPEC, "cpu")
    states = [recogniser.frozen_states(clip.read()) for clip in CLIPS]
    right = [backbone.target(text, clip.samples) for text, clip in zip(TEXTS, CLIPS, strict=True)]
    losses = recogniser.losses(states, right).tolist()
    alone = [recogniser.losses([s], [t]).item() for s, t in zip(states, right, strict=True)]
    assert losses == pytest.approx(alone, rel=1e-3, abs=1e-3)
    assert (recogniser.losses(states, [*right[1:], right[0]]).detach().numpy() > losses).all()
    assert backbone.fits(TEXTS[0], CLIPS[0].samples)
    assert not backbone.fits("ABCDE" * 2000, CLIPS[0].samples)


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


def test_a_family_without_posteriors_trains_and_exports_or_is_refused_first(
    study, corpus, monkeypatch
):
    monkeypatch.setitem(families.FAMILIES, "wav2vec2", PLAIN)
    run = study(methods="fcpfl-plus,cpfl-embs", method="cpfl-embs", rounds=1)
    reported = run.results["methods"]["cpfl-embs"]
    assert errors_of(run.folder / "model", corpus) == (reported["errors"], reported["cer"])
    for method in ("fcpfl", "cpfl-chardiv"):
        grid = LocalGrid.simulating(corpus)
        with pytest.raises(InputError, match=f"{method} needs a probability for each frame"):
            study(method=method, grid=grid)
        assert {envelope.body.wire_name for envelope in grid.sent} == {"Hello"}
