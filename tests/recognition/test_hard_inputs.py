import json

import numpy as np
import pytest

from fcpfl_app.corpus.clips import Clip
from fcpfl_app.recognition import training
from fcpfl_app.recognition.usable import obstacle
from fcpfl_app.speech.runner import Runner
from tests.builders import tiny_backbone, tone
from tests.recognition.test_training import RECIPE, utterance
from tests.speech.test_recogniser import WAVES, build


def test_a_clip_of_under_ten_frames_trains_though_the_backbone_asks_for_time_masking(tmp_path):
    path = tiny_backbone(tmp_path) / "config.json"
    masking = {"apply_spec_augment": True, "mask_time_prob": 0.5, "mask_time_length": 10}
    path.write_text(json.dumps(json.loads(path.read_text()) | masking))
    recogniser, scrap = build(tmp_path), utterance("AB", tone(300, 0.1))
    assert recogniser.backbone.frames(scrap.clip.samples) < 10
    assert obstacle(recogniser.backbone, scrap) is None
    examples = training.examples_of(Runner(recogniser, None), [scrap], [1], True)
    start = recogniser.initial_weights(0)
    trained = training.train(recogniser, start, examples, RECIPE, seed=0).weights
    assert all(np.isfinite(value).all() for value in trained.values())
    assert (trained["lm_head.weight"] != start["lm_head.weight"]).any()


@pytest.mark.parametrize("architecture", ["wav2vec2", "data2vec-audio"])
def test_a_clip_has_one_transcript_alone_and_in_a_padded_batch(tmp_path, architecture):
    recogniser = build(tiny_backbone(tmp_path, architecture))

    def transcripts(waves):
        found = Runner(recogniser, None).recognise(recogniser.pretrained, list(map(Clip.of, waves)))
        return [item.hypothesis.text for _, item in sorted(found)]

    together = transcripts(WAVES)
    assert any(together)
    assert together == [transcripts([wave])[0] for wave in WAVES]
