import numpy as np
import pytest

from fcpfl_app.recognition import training
from fcpfl_app.speech import augmentation, families
from fcpfl_app.speech.runner import Runner
from fcpfl_app.speech.spec import ModelSpec
from tests.builders import RATE, sing, tone
from tests.recognition.test_training import RECIPE, utterance

SPEC = ModelSpec(backbone="", tuning="lora", frozen_layers=0, lora_rank=4)


@pytest.mark.parametrize("speed", augmentation.SPEEDS)
def test_speed_scales_the_length_and_the_pitch(speed):
    wave = augmentation.at_speed(tone(500, 1), speed)
    assert len(wave) == pytest.approx(RATE / speed, abs=1)
    assert np.abs(np.fft.rfft(wave, RATE)).argmax() == pytest.approx(500 * speed, abs=1)


def test_noise_lies_10_to_40_db_below_the_speech():
    wave, random = tone(500, 1, level=0.01), np.random.default_rng(0)
    added = [augmentation.with_noise(wave, random) - wave for _ in range(40)]
    below = [20 * np.log10(wave.std() / noise.std()) for noise in added]
    assert 9.8 < min(below) < 15 and 35 < max(below) < 40.2


@pytest.mark.parametrize("seed", range(5))
def test_masks_hide_whole_steps_and_whole_bands(seed):
    random = np.random.default_rng(seed)
    states = random.normal(size=(200, 80)).astype("f")
    hidden = augmentation.masked(states, random) != states
    steps, bands = hidden.all(axis=1), hidden.all(axis=0)
    assert np.array_equal(hidden, steps[:, None] | bands)
    assert 0 < steps.mean() <= 0.2 and 0 < bands.mean() <= 0.4


def test_each_kind_changes_training_and_the_seed_repeats_it(tiny):
    recogniser = families.find(str(tiny)).load(SPEC, "cpu")
    spoken = [utterance("AB CD", sing("AB CD", np.random.default_rng(n))) for n in range(4)]
    examples = training.examples_of(Runner(recogniser, None), spoken, [1] * 4, True)

    def loss(*kinds):
        recipe = RECIPE.model_copy(update={"augmentation": kinds})
        return training.train(recogniser, recogniser.initial_weights(0), examples, recipe, 0).loss

    assert len({loss(), loss("masks"), loss("speed"), loss("noise")}) == 4
    assert loss("masks", "speed", "noise") == loss("masks", "speed", "noise")


def test_speech_is_not_sped_up_beyond_what_its_text_needs(tiny):
    recogniser = families.find(str(tiny)).load(SPEC, "cpu")
    wave = tone(500, 0.5)
    text = ("ABCDE" * 20)[: recogniser.backbone.frames(len(wave))]
    (example,) = training.examples_of(Runner(recogniser, None), [utterance(text, wave)], [1], False)
    assert min(len(example.drawn(["speed"], [seed])) for seed in range(20)) == len(text)
