"""Whisper against transformers' own extractor, loss and `generate`, and against Eq. 7."""

import json
import shutil
from dataclasses import replace
from itertools import combinations, pairwise

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from fcpfl_app.base.errors import InputError
from fcpfl_app.clustering.router import Router
from fcpfl_app.corpus.clips import Clip
from fcpfl_app.recognition.fusion import Transcription
from fcpfl_app.recognition.layout import Layout
from fcpfl_app.recognition.usable import obstacle
from fcpfl_app.speech import families
from fcpfl_app.speech.runner import Runner
from fcpfl_app.speech.whisper import spectrogram, timing
from fcpfl_app.speech.whisper.search import Written, search, without_loop
from tests.builders import RATE, silence, sing, tone
from tests.recognition.test_training import utterance
from tests.speech.test_families import SPEC, results
from tests.speech.tiny_whisper import IDS, KNOWN, PIECES, PROMPT

WAVES, END = list(KNOWN.values()), IDS["endoftext"]
EXTRACTOR = transformers.WhisperFeatureExtractor(feature_size=80, chunk_length=3)


@pytest.fixture(scope="module")
def backbone(tiny_models):
    return families.find(str(tiny_models["whisper"]))


@pytest.fixture(scope="module")
def recogniser(backbone):
    return backbone.load(SPEC, "cpu")


def heard(wave):
    return EXTRACTOR(wave, sampling_rate=RATE, return_tensors="pt").input_features


def shaken(recogniser, seed, spread=0.08):
    random = np.random.default_rng(seed)
    return {
        name: (value + random.normal(0, spread, value.shape)).astype("f")
        for name, value in recogniser.pretrained.items()
    }


def plain(backbone, weights):
    """transformers' model, with each adapter added into its layer."""
    model = transformers.WhisperForConditionalGeneration.from_pretrained(backbone.folder).eval()
    state = model.state_dict()
    for name, value in weights.items():
        if name.endswith("lora_A"):
            layer = name.removesuffix("lora_A")
            state[f"{layer}weight"] += torch.tensor(weights[f"{layer}lora_B"] @ value)
        elif not name.endswith("lora_B"):
            state[name].copy_(torch.tensor(value))
    return model


def texts(recogniser, waves, weights=None):
    found = results(recogniser, weights or recogniser.pretrained, list(map(Clip.of, waves)))
    return [item.hypothesis.text for item in found]


@pytest.mark.parametrize("samples", [1, 161, 9000, 3 * RATE - 300, 3 * RATE])
@pytest.mark.parametrize("level", [1e-5, 0.3])
def test_the_stored_spectrogram_fills_out_to_the_extractors(recogniser, samples, level):
    wave = np.random.default_rng(0).normal(0, level, samples).astype("f")
    ours = spectrogram.padded(recogniser.frozen_states(wave), 300)
    np.testing.assert_allclose(ours.T, heard(wave)[0], atol=1e-5)


def test_it_writes_what_generate_writes(backbone):
    recogniser = backbone.load(SPEC.model_copy(update={"language": "de"}), "cpu")
    waves = [*WAVES, *(sing(text, np.random.default_rng(1)) for text in ("CD EA", "EB", "ACE B"))]
    weights = shaken(recogniser, 0, 0.03)
    model = plain(backbone, weights)
    written = [model.generate(heard(w), language="de", task="transcribe")[0] for w in waves]
    expected = [backbone.tokenizer.decode(tokens.tolist()).strip() for tokens in written]
    assert texts(recogniser, waves, weights) == expected
    assert len(set(expected)) > 1
    assert recogniser.backbone.prompt[1] == IDS["de"]


def test_the_loss_is_transformers_own_and_counts_the_end_of_the_text(backbone, recogniser):
    recogniser.load(weights := shaken(recogniser, 0))
    model, spoken = plain(backbone, weights), ["a", "ab cde e"]
    targets = [backbone.target(text, RATE) for text in spoken]
    losses = recogniser.losses([recogniser.frozen_states(wave) for wave in WAVES[:2]], targets)
    for wave, text, loss in zip(WAVES, spoken, losses.tolist(), strict=False):
        tokens = backbone.tokenizer.encode(f" {text}").ids
        given, labels = torch.tensor([PROMPT + tokens]), torch.tensor([[-100] * 3 + tokens + [END]])
        mean = model(heard(wave), decoder_input_ids=given, labels=labels).loss.item()
        assert loss == pytest.approx(mean * (len(tokens) + 1), rel=1e-4)


def test_equation_7_mixes_each_tokens_probabilities(backbone):
    runner = Runner(backbone.load(SPEC.model_copy(update={"tuning": "full"}), "cpu"), None)
    networks = [shaken(runner.recogniser, seed, 0.06) for seed in range(3)]
    models = [plain(backbone, weights) for weights in networks]

    def mixed(wave, shares):
        tokens = list(PROMPT)
        while tokens[-1] != END and len(tokens) < 32:
            logits = torch.stack(
                [
                    m(heard(wave), decoder_input_ids=torch.tensor([tokens])).logits[0, -1]
                    for m in models
                ]
            )
            logits[:, [PIECES.index("("), IDS["nospeech"], *[END] * (tokens == PROMPT)]] = -np.inf
            tokens.append(int((torch.tensor(shares) @ logits.softmax(-1)).argmax()))
        return backbone.scoring_text(backbone.tokenizer.decode(tokens))

    waves = [sing(text, np.random.default_rng(1), 0.3) for text in ("CD EA", "EB A", "ACE B")] * 2
    shares = [[0.3, 0.3, 0.4]] * 3 + [[0.45, 0.55, 0.0], [0.0, 0.0, 1.0], [0.0, 0.6, 0.4]]
    router = Router(centres=[[0]] * 3, fuzzifier=2, threshold=0.2)
    layout, clips = Layout(router=router, owners=("cluster",)), list(map(Clip.of, waves))
    whole = Transcription(runner, layout, clips, np.array(shares))
    expected = list(map(mixed, waves, shares))
    assert whole.of_whole(networks) == expected
    assert all(texts(runner.recogniser, waves, weights) != expected for weights in networks)
    for number in (2, 0, 1):  # as at a site, which may be sent one network at a time
        whole = replace(whole, so_far=dict(whole.so_far))
        whole.add(number, networks[number])
    assert whole.texts() == expected


def test_audio_longer_than_the_window_is_cut_in_its_pauses(backbone, recogniser):
    pause = np.random.default_rng(0).normal(0, 1e-3, RATE).astype("f")
    wave = np.concatenate([WAVES[2], pause, WAVES[1], pause, WAVES[2]])
    states = recogniser.frozen_states(wave)
    windows = spectrogram.windows(states, 300)
    assert np.array_equal(np.concatenate(windows), states)
    for cut in np.cumsum([len(window) for window in windows[:-1]]) * 160:
        assert np.abs(wave[cut - 1600 : cut + 1600]).max() < 0.01
    short, long = results(recogniser, recogniser.pretrained, [Clip.of(WAVES[0]), Clip.of(wave)])
    assert (short.hypothesis.text, long.frames) == ("ab", pytest.approx(len(wave) / 320, abs=2))
    assert long.hypothesis.text.startswith("b ed c ")
    assert 4.5 < long.hypothesis.times[-1][1] <= len(wave) / RATE
    row = utterance("ab", wave)
    assert (
        obstacle(backbone, replace(row, row=replace(row.row, split="train"))).reason == "too long"
    )
    assert obstacle(backbone, replace(row, row=replace(row.row, split="test"))) is None


def test_it_writes_nothing_for_silence_or_steady_noise(backbone, recogniser):
    noise = np.random.default_rng(0).normal(0, 0.1, 8 * RATE).astype("f")
    waves = [silence(2), silence(0.001), noise[:RATE], noise, tone(50, 2) + noise[: 2 * RATE] / 50]
    assert texts(recogniser, waves) == [""] * 5
    assert len(plain(backbone, {}).generate(heard(silence(2)), language="en")[0])
    assert all(texts(recogniser, [WAVES[1] / 100, WAVES[1] + noise[: len(WAVES[1])]]))


def scripted(backbone, text, seconds, first=PROMPT[1]):
    """What the search keeps from a model that writes `text`, and `first` after the start."""
    tokens, row = iter([*backbone.tokenizer.encode(text).ids, END]), Written(seconds * RATE, False)

    def step(given):
        wanted = torch.tensor([[first] * (given.shape[1] - 1) + [next(tokens)]])
        return 20.0 * torch.nn.functional.one_hot(wanted, backbone.config["vocab_size"])

    search(backbone, [step], torch.ones(1, 1), [row])
    return backbone.text(row.tokens).strip()


def test_a_loop_is_cut_and_a_patients_own_repeats_are_kept(backbone):
    assert scripted(backbone, " a" + " b cde" * 50, 3) == "a b cde"
    assert scripted(backbone, " ba" * 8, 2) == " ".join(["ba"] * 8)
    assert scripted(backbone, " ba" * 8, 0.1) == "ba"


@given(st.permutations(range(8)), st.integers(0, 4), st.integers(1, 4), st.integers(8, 30))
def test_a_loop_of_any_period_is_kept_once(tokens, start, period, length):
    before, phrase = tokens[:start], tokens[start : start + period]
    assert without_loop(before + (phrase * 30)[:length]) == before + phrase
    assert without_loop(tokens) == tokens


@given(st.integers(1, 4), st.integers(0, 4), st.integers(0, 99))
def test_token_boundaries_are_the_best_of_all(tokens, spare, seed):
    scores = np.random.default_rng(seed).normal(size=(tokens, frames := tokens + spare))
    every = [[0, *inner, frames] for inner in combinations(range(1, frames), tokens - 1)]
    sums = [sum(scores[n, a:b].sum() for n, (a, b) in enumerate(pairwise(e))) for e in every]
    assert timing.boundaries(scores) == every[np.argmax(sums)]


def test_an_english_model_is_told_no_language_and_refuses_the_others(backbone, tmp_path):
    folder = shutil.copytree(backbone.folder, tmp_path / "english")
    (folder / "generation_config.json").write_text(json.dumps({"is_multilingual": False}))
    english = families.find(str(folder))
    assert english.speaking("en-GB").prompt == [PROMPT[0], PROMPT[-1]]
    with pytest.raises(InputError, match="does not know the language 'de'"):
        english.speaking("de")


def test_a_language_without_spaces_leads_with_cer(study, backbone):
    run = study(backbone=str(backbone.folder), language="zh-TW", method="pretrained")
    assert (run.results["language"], run.results["lead_metric"]) == ("zh-TW", "cer")
