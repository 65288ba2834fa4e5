import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from fcpfl_app.clustering.router import Router
from fcpfl_app.corpus.clips import Clip
from fcpfl_app.recognition import fusion
from fcpfl_app.recognition.layout import Layout
from fcpfl_app.speech.backbone import frames_needed
from fcpfl_app.speech.decoding import GREEDY, Greedy
from fcpfl_app.speech.runner import Runner
from fcpfl_app.speech.wav2vec2.backbone import Wav2Vec2Backbone
from tests.builders import VOCABULARY
from tests.speech.test_recogniser import WAVES, build, merged, plain_logits, shaken

CONFIG = {"pad_token_id": 0, "conv_stride": [320], "vocab_size": len(VOCABULARY)}
BACKBONE = Wav2Vec2Backbone.of(None, CONFIG, VOCABULARY)


def decode(path, decoder=GREEDY):
    return decoder(np.eye(len(VOCABULARY))[path], BACKBONE).text


@given(path=st.lists(st.sampled_from([0, 4, 5, 6, 7]), min_size=1, max_size=30))
def test_decoding_is_the_tokenizers(tiny, path):
    expected = transformers.Wav2Vec2CTCTokenizer(tiny / "vocab.json").decode(path)
    assert decode(path).split() == expected.split()


def test_words_carry_their_frames():
    words = BACKBONE.words([0, 5, 5, 0, 6, 4, 4, 3, 0, 7, 7])
    assert [(w.text, w.first_frame, w.last_frame) for w in words] == [("AB", 1, 4), ("C", 9, 10)]


@given(st.lists(st.integers(1, 2), min_size=2, max_size=8))
def test_frames_needed_is_where_the_ctc_loss_turns_finite(target):
    def loss(frames):
        logs = torch.zeros(frames, 3).log_softmax(-1)
        lengths = torch.tensor(frames), torch.tensor(len(target))
        return torch.nn.functional.ctc_loss(logs, torch.tensor(target), *lengths)

    assert loss(frames_needed(target)).isfinite()
    assert loss(frames_needed(target) - 1).isinf()


def test_equation_7(tiny):
    runner = Runner(build(tiny), None)
    models = [{k: v * s for k, v in shaken(runner.recogniser).items()} for s in (1, 0.7, 1.3)]
    degrees = np.array([[0.5, 0.4, 0.1], [0.05, 0.05, 0.9], [0.33, 0.34, 0.33]])
    expected_shares = [[5 / 9, 4 / 9, 0], [0, 0, 1], [0, 1, 0]]  # the last is valid nowhere
    layout = Layout(
        router=Router(centres=[[0]] * 3, fuzzifier=2, threshold=0.4), owners=("cluster",)
    )
    transcription = fusion.Transcription(runner, layout, list(map(Clip.of, WAVES[:3])), degrees)
    texts, mixture = transcription.of_whole(models), transcription.so_far
    for index, row in enumerate(expected_shares):
        expected = sum(
            share * plain_logits(merged(tiny, model), WAVES[index]).softmax(-1).detach().numpy()
            for share, model in zip(row, models, strict=True)
        )
        assert mixture[index] == pytest.approx(expected, abs=1e-4)
        assert texts[index] == decode(expected.argmax(1))


def test_only_a_long_run_of_blanks_breaks_a_word():
    path = [5, 0, 0, 5, 0, 0, 0, 6, 6, 6]
    assert decode(path, Greedy(pause_seconds=0.06)) == "AA B"
