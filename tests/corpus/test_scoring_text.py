# ruff: noqa: RUF001
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fcpfl_app.base.errors import InputError
from fcpfl_app.corpus import languages
from fcpfl_app.corpus.text import scoring_text
from fcpfl_app.speech.decoding import hypothesis
from fcpfl_app.speech.wav2vec2.backbone import Wav2Vec2Backbone

LANGUAGES = ("en", "de", "fr", "tr", "el", "ru", "ar", "hi", "th", "zh", "ja", "sw")


@pytest.mark.parametrize(
    ("language", "typed", "scored"),
    [
        ("en-GB", "It’s a well-known café, no. 21!", "it's a well known cafe no twenty one"),
        ("de", "Die STRASSE, die Straße: 21 Äpfel", "die strasse die strasse einundzwanzig äpfel"),
        ("de", "1.000 oder 2,5", "eintausend oder zwei komma fünf"),
        ("fr", "L’été « 80 »", "l'été quatre vingts"),
        ("tr", "IŞIK İzmir", "ışık izmir"),
        ("el", "ΟΔΟΣ οδος", "οδος οδος"),
        ("ar", "كَتَبَ، كتب", "كتب كتب"),
        ("hi", "नमस्ते, दुनिया।", "नमस्ते दुनिया"),
        ("zh", "你好， 世界。", "你好世界"),
        ("ja", "ｶﾀｶﾅ と ＡＢ cd", "カタカナとab cd"),
        ("sw", "Watoto 12", "watoto 12"),
        ("am", "1984", "1984"),  # num2words fails on it, and hangs on larger numbers
    ],
)
def test_the_scored_text(language, typed, scored):
    assert scoring_text(typed, language) == scored


@given(st.text("aZéßİıIςΣяЖكَ你ｶำ'’-,. 019", max_size=12), st.sampled_from(LANGUAGES))
def test_scoring_it_again_changes_nothing(text, language):
    once = scoring_text(text, language)
    assert scoring_text(once, language) == once


def test_languages_without_spaces_lead_with_cer():
    by_cer = [code for code in LANGUAGES if languages.lead_metric(code) == "cer"]
    assert by_cer == ["th", "zh", "ja"]
    with pytest.raises(InputError, match="'German' is not a language code"):
        languages.standard("German")


def test_tokens_of_several_letters_are_written_unless_the_model_was_stored_without_a_language():
    ids = {token: n for n, token in enumerate(["<pad>", "[UNK]", "|", "a", "c", "ch", "ñ"])}
    config = {"pad_token_id": 0, "vocab_size": len(ids), "conv_stride": [320]}
    stored = Wav2Vec2Backbone.of(None, config, ids)
    spanish, path = stored.speaking("es"), [5, 3, 1, 2, 4, 3, 6, 3]
    assert hypothesis(path, np.ones((len(path), 99)), spanish, None).text == "cha caña"
    assert spanish.encode(spanish.alphabet.normalise("¡Cha, CAÑA!")) == [5, 3, 2, 4, 3, 6, 3]
    assert hypothesis(path, np.ones((len(path), 99)), stored, None).text == "a caña"
