import gzip
import hashlib
import math
import random
from itertools import product

import pocketsphinx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fcpfl_app.base.errors import InputError
from fcpfl_app.corpus import textfile
from fcpfl_app.speech import language_models
from fcpfl_app.speech.decoder_spec import BUILT_IN, MAX_PHRASES
from fcpfl_app.speech.ngrams import arpa, sphinx
from fcpfl_app.speech.vocabulary import read_vocabulary
from fcpfl_app.speech.wav2vec2.backbone import Wav2Vec2Backbone

ARPA = """Made by hand

\\data\\
ngram 1=6
ngram 2=4
ngram 3=1

\\1-grams:
-99\t<s>\t-0.5
-0.9\t</s>
-2.0\t<unk>\t-0.1
-0.4\ta\t-0.3
-0.7\tb\t-0.2
-1.1\tab

\\2-grams:
-0.2\t<s> a\t-0.6
-0.5\ta b\t-0.15
-0.3\tb </s>
-0.25\t<unk> ab

\\3-grams:
-0.1\t<s> a b

\\end\\
"""


def letters(alphabet, language=None):
    ids = {token: number for number, token in enumerate(["<pad>", "|", *alphabet])}
    config = {"pad_token_id": 0, "conv_stride": [320], "vocab_size": len(ids)}
    return Wav2Vec2Backbone.of(None, config, ids).speaking(language)


PLAIN = letters("ABCDE")


def stored(folder, content):
    path = folder / "model.lm"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return language_models.store(path)


def log10(model, text):
    *earlier, word = text.split()
    return model.log_probability(earlier, word) / math.log(10)


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FCPFL_CACHE", str(tmp_path / "cache"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a", -0.4),
        ("<s> a b", -0.1),
        ("ab <s> a b", -0.1),  # a trigram model forgets the fourth word
        ("b a b", -0.5),  # a context that is not listed costs nothing
        ("a b </s>", -0.15 - 0.3),
        ("<s> a ab", -0.6 - 0.3 - 1.1),
        ("ab a", -0.4),
        ("a stranger ab", -0.25),
        ("stranger b", -0.1 - 0.7),
        ("a stranger", -math.inf),
    ],
)
def test_backing_off_by_hand(tmp_path, text, expected):
    (model,) = language_models.load(stored(tmp_path, ARPA), PLAIN)
    assert log10(model, text) == pytest.approx(expected)


@pytest.mark.parametrize(
    "saved",
    [
        ARPA.replace("\n", "\r\n").encode("utf-8-sig"),
        ARPA.replace("\n", "\r").encode(),
        ARPA.replace("\t", "  ").encode("utf-16"),
        ARPA.replace("ab", "AB").replace("-99", "-inf").encode(),
        ARPA.replace("ngram 1=", "ngram  1=   ").rstrip().encode(),
        gzip.compress(ARPA.encode(), mtime=0),
    ],
    ids=["windows", "mac", "spaces", "capitals", "irstlm", "gzip"],
)
def test_the_forms_of_an_arpa_file(tmp_path, saved):
    (model,) = language_models.load(stored(tmp_path, saved), PLAIN)
    assert log10(model, "<s> a ab") == pytest.approx(-2.0)


def test_an_accent_that_is_stored_apart_joins_its_letter(tmp_path):
    (model,) = language_models.load(stored(tmp_path, ARPA.replace("ab", "fu\u0308r")), PLAIN)
    assert log10(model, "für") == pytest.approx(-1.1)


def test_the_english_model_gives_pocketsphinxs_probabilities():
    (model,) = language_models.load(BUILT_IN, PLAIN)
    theirs = pocketsphinx.NGramModel.readfile(str(sphinx.english_model()))
    common = "<s> </s> i the of to is it was not one going know world".split()  # noqa: SIM905
    draw = random.Random(0)
    rare = [(draw.choice(common), *draw.sample(model.words, 2)) for _ in range(500)]
    for words in [*product(common, repeat=3), *rare, *(words[::-1] for words in rare)]:
        expected = theirs.prob(words[::-1]) * math.log10(1.0001)
        assert log10(model, " ".join(words)) == pytest.approx(expected, abs=2e-4), words
    assert len(model.words) == 72_547


@pytest.mark.parametrize("language", ["en", None])
def test_english_text_is_counted_as_it_is_scored_and_joins_the_built_in_model(tmp_path, language):
    digest = stored(tmp_path, "Take 2 tablets.\n\n  take TWO steps!\n")
    own, english = language_models.load(digest, letters("ABCEKLOPSTW", language))
    assert own.words == ["</s>", "<s>", "steps", "tablets", "take", "two"]
    # Half of the probability goes to what was seen: here, one time in two.
    assert 10 ** log10(own, "take two steps") == pytest.approx(0.25, rel=1e-3)
    assert (english,) == language_models.load(BUILT_IN, PLAIN)


@pytest.mark.parametrize(
    ("language", "text", "words"),
    [("de", "Die Straße", {"die", "strasse"}), ("zh", "请喝水 CT", {"请", "喝", "水", "ct"})],
)
def test_another_languages_text_stands_alone(tmp_path, language, text, words):
    (model,) = language_models.load(stored(tmp_path, text), letters("a水", language))
    assert set(model.words) == {"<s>", "</s>", *words}


def test_held_out_transcripts_stay_out_of_the_model(tmp_path):
    digest = stored(tmp_path, "Bad!\nbad dab\ncab a b c d e cab\nace a b c d ee\n")
    held_out = ["bad", "A, b, c, d, e.", "ace", "dead"]
    model, english = language_models.load(digest, PLAIN, held_out)
    expected, _ = language_models.load(stored(tmp_path, "bad dab\nace a b c d ee"), PLAIN)
    assert model is expected
    assert language_models.load(stored(tmp_path, "bad"), PLAIN, held_out) == (english,)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (ARPA.replace("\\end\\", ""), "stops before"),
        (ARPA[ARPA.index("\\2-grams") :], "no \\data\\"),
        (ARPA.replace("ngram 2=4", "ngram 2=5"), "line 22 is not one of its 5 2-grams"),
        (ARPA.replace("ngram 2=4", "ngram 2=3"), "line 20 should be \\3-grams:"),
        (ARPA.replace("-0.4", "-0,4"), "line 12"),
        (ARPA.replace("-0.4", "nan"), "line 12"),
        (ARPA.replace("-0.4", "0.4"), "line 12"),
        (ARPA.replace("a b\t", "a c\t"), "line 18 has a word"),
        (ARPA + ARPA, "line 26"),
        (gzip.compress(ARPA.encode(), mtime=0)[:-20], "damaged gzip"),
        (b"mmap lm http://kheafield.com/code format version 5\n\0\0\0\0\x80?", "binary"),
        (b"", "no words"),
        ("1 2 3\n---\n", "no words"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_a_damaged_model_gets_one_sentence_with_the_cure(tmp_path, content, cause):
    with pytest.raises(InputError) as raised:
        stored(tmp_path, content)
    message = str(raised.value)
    assert str(tmp_path / "model.lm") in message
    assert cause in message
    assert ", so " in message
    assert ". " not in message


@given(st.integers(ARPA.index("ngram"), ARPA.index("\\end\\") + 4))
def test_no_arpa_file_that_was_cut_short_is_taken(length):
    assert arpa.is_arpa(ARPA[:length])
    with pytest.raises(InputError, match="damaged"):
        arpa.read(ARPA[:length], "it")


def test_a_file_that_unpacks_to_too_much_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(textfile, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="smaller or pruned"):
        stored(tmp_path, gzip.compress(b"a b\n" * 1000))


@pytest.mark.usefixtures("own_cache")
def test_a_model_travels_by_its_digest():
    raw = ARPA.encode()
    digest = hashlib.sha256(raw).hexdigest()
    with pytest.raises(InputError, match="missing"):
        language_models.load(digest, PLAIN)
    with pytest.raises(InputError, match="not the file"):
        language_models.keep(raw + b" ", digest)
    language_models.keep(raw, digest)
    assert language_models.content(digest) == raw


@pytest.mark.usefixtures("own_cache")
def test_a_table_that_was_cut_short_is_made_again(tmp_path):
    digest = stored(tmp_path, ARPA)
    (table,) = language_models.path_of("").glob("*.table-*")
    table.write_bytes(table.read_bytes()[:50])
    (model,) = language_models.load(digest, PLAIN)
    assert log10(model, "<s> a b") == pytest.approx(-0.1)


def test_a_vocabulary_is_its_different_lines(tmp_path):
    path = tmp_path / "words.txt"
    path.write_text("Warfarin\r\n\r\n  Dr   Müller \r\n---\r\nWarfarin", "utf-16", newline="")
    assert read_vocabulary(path) == ("Warfarin", "Dr Müller")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n--\n", "no words"),
        ("a\n" + "b " * 200, "line 2"),
        ("\n".join(map(str, range(MAX_PHRASES + 1))), "more than 10,000"),
    ],
    ids=["empty", "long", "many"],
)
def test_a_bad_vocabulary_is_refused(tmp_path, text, cause):
    (path := tmp_path / "words.txt").write_text(text)
    with pytest.raises(InputError, match=rf"words\.txt.*{cause}.*, so "):
        read_vocabulary(path)
