import hashlib
from dataclasses import replace
from types import SimpleNamespace

import pytest

from baselines import METHODS
from fcpfl_app.base.errors import InputError
from fcpfl_app.config import specs
from fcpfl_app.config.layers import points, resolve
from fcpfl_app.recognition.usable import ENGLISH
from fcpfl_app.speech.alphabet import Alphabet
from fcpfl_app.speech.decoder_spec import DecoderSpec

GERMAN = replace(ENGLISH, alphabet=Alphabet(frozenset("abcäöü")), ids={"a": 1, "|": 2})
WHISPER = SimpleNamespace(config={"model_type": "whisper"})


def configured(**keys):
    return resolve([{key.replace("_", "-"): value for key, value in keys.items()}], METHODS)


@pytest.mark.parametrize(
    ("backbone", "keys", "language", "decoder"),
    [
        (ENGLISH, {}, "en", ("beam", "built-in")),
        (ENGLISH, {"language": "en_gb"}, "en-GB", ("beam", "built-in")),
        (ENGLISH, {"language": "none"}, None, ("beam", "built-in")),
        (ENGLISH, {"language_model": "none"}, "en", ("beam", None)),
        (ENGLISH, {"decoder": "greedy"}, "en", ("greedy", None)),
        (GERMAN, {}, None, ("beam", None)),
        (GERMAN, {"language": "de"}, "de", ("beam", None)),
    ],
)
def test_the_built_in_language_model_is_for_english_alone(backbone, keys, language, decoder):
    config = configured(**keys)
    assert specs.language_of(config, backbone) == language
    found = specs.decoder_spec(config, backbone)
    assert (found.kind, found.language_model) == decoder


def test_a_users_files_reach_the_decoder_or_are_refused(tmp_path):
    (path := tmp_path / "words.txt").write_text("take the aspirin\nibuprofen\n")
    config = configured(language_model=str(path), vocabulary=str(path))
    found = specs.decoder_spec(config, ENGLISH)
    assert found.language_model == hashlib.sha256(path.read_bytes()).hexdigest()
    assert found.vocabulary == ("take the aspirin", "ibuprofen")
    assert specs.decoder_spec(configured(), WHISPER) == DecoderSpec()
    with pytest.raises(InputError, match="language-model has no effect on Whisper"):
        specs.decoder_spec(config, WHISPER)
    swept = points(configured(vocabulary=str(path), sweep="decoder=greedy,beam"), METHODS)
    assert [len(specs.own_decoder(point).vocabulary) for _, point in swept] == [0, 2]


@pytest.mark.parametrize(
    ("setting", "names"),
    [("auto", ("speed",)), ("none", ()), ("noise, masks", ("masks", "noise"))],
)
def test_augmentation_is_the_familys_unless_it_is_named(monkeypatch, setting, names):
    auto = specs._OTHER_FAMILIES["whisper"]._replace(augmentation=("speed",))
    monkeypatch.setitem(specs._OTHER_FAMILIES, "whisper", auto)
    recipe = specs.training_spec(configured(augmentation=setting), WHISPER, "lora")
    assert recipe.augmentation == names
