import numpy as np
import pytest
import torch
import transformers

from fcpfl_app.corpus.clips import Clip
from fcpfl_app.screening import language
from fcpfl_app.screening.extraction import Extractor, Tools, column_names
from fcpfl_app.speech import families, sentences
from tests.screening.builders import speak


def lexical(text):
    return dict(zip(language.LEXICAL, language.lexical(language.utterances(text)), strict=True))


def test_lexical_measures_by_hand():
    found = lexical("The uh the boy [laughs] is, um, falling.\nHe is he is 3.5 feet up!")
    words = ["the", "the", "boy", "is", "falling", "he", "is", "he", "is", "3", "5", "feet", "up"]
    assert found["words"] == pytest.approx(np.log(14))
    assert found["type-token-ratio"] == pytest.approx(len(set(words)) / 13)
    assert found["fillers"] == pytest.approx(2 / 15)
    assert found["repeated-words"] == found["repeated-pairs"] == pytest.approx(1 / 13)
    assert (found["utterance-length"], found["utterance-length-std"]) == (6.5, 1.5)
    assert found["brunet-index"] == pytest.approx(13 ** (9**-0.165))


def test_the_moving_ratio_does_not_fall_with_length():
    short, long = (lexical(" ".join(f"w{n % 25}" for n in range(size))) for size in (30, 300))
    assert short["moving-type-token-ratio"] == long["moving-type-token-ratio"] == 1
    assert long["type-token-ratio"] < short["type-token-ratio"] / 5


@pytest.mark.parametrize("text", ["", "uh um", "..."])
def test_a_text_without_words_gives_numbers(text):
    assert np.isfinite(list(lexical(text).values())).all()


def test_rates_and_pauses_by_hand():
    times = np.array([[1.0, 1.5], [1.6, 2.0], [3.0, 4.0]])
    heard = language.Heard(["a", "b", "c"], times, np.array([1.0, 0.5]))
    found = dict(zip(language.RECOGNITION, language.recognition(heard), strict=True))
    wanted = {"confidence-mean": 0.75, "word-rate": 1, "word-gap-max": 1, "word-pauses": 0.5}
    assert {name: found[name] for name in wanted} == pytest.approx(wanted)
    assert heard.text == "a b. c."
    assert np.isfinite(language.recognition(language.Heard([], times[:0], np.zeros(0)))).all()


@pytest.mark.parametrize("family", ["wav2vec2", "parakeet", "whisper"])
def test_every_family_gives_every_set(tiny_models, family):
    backbone = families.find(str(tiny_models[family]))
    extractor = Extractor(None, Tools(backbone, "recogniser"), "cpu")
    clip = Clip.of(speak([3, 2], [0.4]))
    assert extractor.vector(clip, "wav2vec").shape == (backbone.embedding_width,)
    assert len(extractor.vector(clip, "transcript")) == len(language.LEXICAL)
    values = extractor.vector(clip, "recognition")
    assert (
        0 < dict(zip(column_names("recognition", 14), values, strict=True))["confidence-mean"] < 1
    )


def test_sentence_vectors_are_a_plain_forward_pass(sentence_model):
    said = ["the boy falls", "the water runs over the sink"]
    tokens = transformers.PreTrainedTokenizerFast(
        tokenizer_file=str(sentence_model / "tokenizer.json"), pad_token="[UNK]"
    )(said, padding=True, return_tensors="pt")
    states = transformers.AutoModel.from_pretrained(sentence_model)(**tokens).last_hidden_state
    expected = torch.nn.functional.normalize((states * tokens.attention_mask[..., None]).sum(1))
    found = sentences.find(str(sentence_model)).embed(said)
    assert found == pytest.approx(expected.mean(0).detach().numpy(), abs=1e-5)
