import math
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models

from fcpfl_app.speech import language_models, text_scores
from fcpfl_app.speech.alphabet import Alphabet
from fcpfl_app.speech.decoder_spec import BUILT_IN, CANDIDATES, DecoderSpec
from fcpfl_app.speech.decoders import build_decoder
from fcpfl_app.speech.decoding import Greedy
from fcpfl_app.speech.parakeet.backbone import ParakeetBackbone
from fcpfl_app.speech.phrases import Phrases
from tests.speech.test_language_models import ARPA, letters, stored


def pieces(*tokens):
    ids = {token.replace(" ", "\u2581"): i for i, token in enumerate([*tokens, "<pad>"])}
    tokenizer = Tokenizer(models.BPE(ids, []))
    tokenizer.add_special_tokens(["<pad>"])
    encoder = {"subsampling_factor": 8}
    config = {"pad_token_id": len(tokens), "vocab_size": len(ids), "encoder_config": encoder}
    return ParakeetBackbone(
        None, config, Alphabet(frozenset("".join(tokens)) - {" "}), tokenizer, {}
    )


BOTH = pytest.mark.parametrize(
    "backbone", [letters("AB"), pieces(" a", " ab", "b")], ids=["letters", "pieces"]
)
ENGLISH = letters("abcdefghijklmnopqrstuvwxyz'", "en")


@pytest.fixture(scope="module")
def digest(tmp_path_factory):
    return stored(tmp_path_factory.mktemp("model"), ARPA)


def beam(backbone, pause_seconds=None, **keys):
    decoder = build_decoder(DecoderSpec(kind="beam", **keys), backbone, pause_seconds)
    return lambda posteriors: decoder(posteriors, backbone)


def heard(text, backbone=ENGLISH):
    """A frame and a blank for each letter. In "c[ao]t", the "a" is a little likelier."""
    frames, symbols = [], iter(text)
    for symbol in symbols:
        choices = list(iter(symbols.__next__, "]")) if symbol == "[" else [symbol]
        frame = np.zeros(backbone.symbols, np.float32)
        frame[[backbone.tokens.index(choice) for choice in choices]] = [0.6, 0.4][: len(choices)]
        frames += [frame / frame.sum(), np.eye(backbone.symbols, dtype=np.float32)[backbone.blank]]
    return np.array(frames)


def summed_over_paths(posteriors, backbone):
    totals = defaultdict(float)
    for path in product(range(backbone.symbols), repeat=len(posteriors)):
        words = "".join(backbone.tokens[symbol] for symbol, _ in groupby(path)).lower().split()
        totals[" ".join(words)] += math.prod(posteriors[range(len(path)), path].tolist())
    return {text: math.log(total) for text, total in totals.items()}


def sentence_score(model, text, weight, bonus):
    words, score = ["<s>", *text.split()], bonus * len(text.split())
    for at, word in enumerate(words[1:], 1):
        unknown = text_scores.UNKNOWN_WORD + text_scores.UNKNOWN_LETTER * len(word)
        score += weight * max(model.log_probability(words[:at], word), unknown)
    return score


@BOTH
@pytest.mark.parametrize(("weight", "bonus"), [(0.0, 0.0), (0.3, 1.5), (0.15, -0.5)])
def test_it_finds_the_best_of_all_texts(backbone, digest, weight, bonus):
    (model,) = language_models.load(digest, backbone)
    decode = beam(
        backbone, language_model=digest, lm_weight=weight, word_bonus=bonus, beam_width=1000
    )
    random, unlike_greedy = np.random.default_rng(0), 0
    for _ in range(12):
        posteriors = random.dirichlet([1.5] * backbone.symbols, 5).astype(np.float32)
        scores = {
            text: score + sentence_score(model, text, weight, bonus)
            for text, score in summed_over_paths(posteriors, backbone).items()
        }
        found = decode(posteriors).text
        assert found.lower() == max(scores, key=scores.get)
        unlike_greedy += found != Greedy()(posteriors, backbone).text
    assert unlike_greedy


@BOTH
@given(path=st.lists(st.integers(0, 3), max_size=30), pause=st.sampled_from([None, 0.06, 0.16]))
def test_a_model_that_is_sure_gets_greedys_words_and_times(backbone, digest, path, pause):
    posteriors = np.eye(4, dtype=np.float32)[path]
    decode = beam(backbone, pause, language_model=digest, vocabulary=("b a",))
    assert decode(posteriors) == Greedy(pause)(posteriors, backbone)


@pytest.mark.parametrize(
    ("sound", "text"),
    [
        ("a glass of wa[dt]er", "a glass of water"),
        ("take a [bp]ill with water", "take a pill with water"),
        ("i paid the [pb]ill", "i paid the bill"),
        ("ask oyelaran for apixaban", "ask oyelaran for apixaban"),
    ],
)
def test_english_settles_doubts_and_leaves_clear_names(sound, text):
    assert beam(ENGLISH, language_model=BUILT_IN)(heard(sound)).text == text


@pytest.mark.parametrize("language_model", [None, BUILT_IN])
@pytest.mark.parametrize(
    ("sound", "vocabulary", "text"),
    [
        ("ap[ei]xab[ea]n", (), "apexaben"),
        ("ap[ei]xab[ea]n", ("Apixaban",), "apixaban"),
        ("ap[ei]xabanol", ("Apixaban",), "apexabanol"),
        ("doctor kw[ie]x", ("Doctor Kwex!",), "doctor kwex"),
        ("good morning", ("Apixaban",), "good morning"),
    ],
)
def test_a_vocabulary_favours_whole_words_and_phrases(language_model, sound, vocabulary, text):
    decode = beam(ENGLISH, language_model=language_model, vocabulary=vocabulary)
    assert decode(heard(sound)).text == text


def test_own_sentences_help_and_ordinary_ones_survive(tmp_path):
    decode = beam(ENGLISH, language_model=stored(tmp_path, "Give 2 mg of apixaban.\nCall the gat."))
    assert decode(heard("of ap[ei]xaban")).text == "of apixaban"
    assert decode(heard("a glass of wa[dt]er")).text == "a glass of water"


def test_a_language_without_spaces(tmp_path):
    chinese = letters("请喝水睡", "zh")
    sound = heard("请喝[睡水]", chinese)
    assert beam(chinese)(sound).text == "请喝睡"
    assert beam(chinese, language_model=stored(tmp_path, "喝水\n请睡"))(sound).text == "请喝水"
    assert beam(chinese, vocabulary=("喝水",))(sound).text == "请喝水"


_WORDS = st.lists(st.text("ab", min_size=1, max_size=2), min_size=1, max_size=4)


@given(st.lists(_WORDS, min_size=1, max_size=4), st.lists(st.text("ab", min_size=1, max_size=2)))
def test_each_word_earns_the_longest_phrase_that_it_ends(listed, words):
    scores = text_scores.TextScores((), Phrases(map(" ".join, listed)), 0, 0)
    _, score = scores.write(scores.start(), " ".join(words) + " ")
    longest = [
        max((len(" ".join(p)) for p in listed if words[:end][-len(p) :] == p), default=0)
        for end in range(1, len(words) + 1)
    ]
    assert score == pytest.approx(text_scores.PHRASE_LETTER * sum(longest))


@BOTH
def test_threads_and_ties_change_nothing(backbone, digest):
    tied = np.random.default_rng(0).integers(1, 3, (12, 25, 4)).astype(np.float32)
    utterances = list(tied / tied.sum(2, keepdims=True))
    decode = beam(backbone, language_model=digest, beam_width=4)
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(decode, utterances)) == list(map(decode, utterances))


def test_only_a_language_model_has_weights_to_choose():
    assert DecoderSpec(kind="beam").candidates() == [DecoderSpec(kind="beam")]
    spec = DecoderSpec(kind="beam", language_model=BUILT_IN, vocabulary=("a",))
    assert [(c.lm_weight, c.word_bonus) for c in spec.candidates()] == list(CANDIDATES)
    assert spec.candidates()[0] == spec
    assert {c.vocabulary for c in spec.candidates()} == {("a",)}
