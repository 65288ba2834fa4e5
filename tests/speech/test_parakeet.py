"""Parakeet against transformers' own model, processor and loss, and against peft."""

import numpy as np
import peft
import pytest
import torch
import transformers
from hypothesis import example, given, settings
from hypothesis import strategies as st

from fcpfl_app.base.errors import InputError
from fcpfl_app.recognition import training
from fcpfl_app.speech import adapters, families
from fcpfl_app.speech.backbone import copy_backbone
from fcpfl_app.speech.runner import Runner
from fcpfl_app.speech.spec import ModelSpec
from tests.builders import RATE
from tests.recognition.test_training import RECIPE, utterance
from tests.speech.tiny_parakeet import PIECES, tiny_parakeet

SPEC = ModelSpec(backbone="", tuning="lora", frozen_layers=0, lora_rank=4)
WAVES = [np.random.default_rng(n).normal(0, 0.1, n).astype("f") for n in (9000, 16_161, 12_800)]


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    return families.find(str(tiny_parakeet(tmp_path_factory.mktemp("parakeet"), learnt=False)))


@pytest.fixture(scope="module")
def processor(backbone):
    return transformers.ParakeetProcessor.from_pretrained(backbone.folder)


def plain(backbone):
    return transformers.AutoModelForCTC.from_pretrained(backbone.folder).eval()


def test_a_batch_gives_the_posteriors_of_a_plain_loop(backbone, processor):
    recogniser, model = backbone.load(SPEC, "cpu"), plain(backbone)
    states = [recogniser.frozen_states(wave) for wave in WAVES]
    batch = recogniser.posteriors(recogniser.pretrained, states, None)
    for wave, ours in zip(WAVES, batch, strict=True):
        inputs = processor(wave, sampling_rate=RATE, return_tensors="pt")
        frames = model.encoder(**inputs).attention_mask.sum()
        theirs = model(**inputs).logits[0, :frames].softmax(-1).detach().numpy()
        assert ours == pytest.approx(theirs, abs=1e-5)


def test_the_loss_and_its_gradient_are_those_of_peft(backbone, processor):
    recogniser, random = backbone.load(SPEC, "cpu"), np.random.default_rng(0)
    weights = {
        k: random.normal(0, 0.1, v.shape).astype("f") for k, v in recogniser.weights().items()
    }
    recogniser.load(weights)
    layers = ["q_proj", "k_proj", "v_proj", "o_proj", "linear1", "linear2"]
    config = peft.LoraConfig(r=4, lora_alpha=4, target_modules=layers)
    model = peft.inject_adapter_in_model(config, plain(backbone)).eval()
    model.config.ctc_loss_reduction = "sum"
    theirs = {name: model.get_parameter(f"{name}.default.weight") for name in weights}
    for name, value in theirs.items():
        value.data = torch.tensor(weights[name])
    inputs = processor(WAVES[1], "ab cde", sampling_rate=RATE, return_tensors="pt")
    expected = model(inputs["input_features"], inputs["attention_mask"], inputs["labels"]).loss
    target = backbone.target("ab cde", len(WAVES[1]))
    (loss,) = recogniser.losses([recogniser.frozen_states(WAVES[1])], [target])
    assert loss.item() == pytest.approx(expected.item(), rel=1e-4)
    (loss + expected).backward()
    for name, value in theirs.items():
        torch.testing.assert_close(
            recogniser.trainable[name].grad, value.grad, atol=1e-3, rtol=1e-3
        )


@pytest.fixture(scope="module")
def fully_tuned(backbone):
    """Beside the plain model, with the weights that start at zero or one stirred."""
    recogniser, model = (
        backbone.load(SPEC.model_copy(update={"tuning": "full"}), "cpu"),
        plain(backbone),
    )
    random = np.random.default_rng(0)
    weights = {k: v + random.normal(0, 0.1, v.shape) for k, v in recogniser.weights().items()}
    recogniser.load(weights)
    theirs = {name: model.get_parameter(name.replace(".projection.", ".")) for name in weights}
    for name, value in theirs.items():
        value.data = recogniser.trainable[name].detach().clone()
    return recogniser, model, theirs


@settings(max_examples=15)
@given(st.lists(st.integers(2, 70), min_size=1, max_size=4))
@example([2])
@example([40, 40])
@example([2100, 9])  # beyond the positions that are kept
def test_a_batch_of_any_lengths_has_the_gradient_of_a_plain_loop(fully_tuned, steps):
    recogniser, model, theirs = fully_tuned
    model.zero_grad(), recogniser.network.zero_grad()
    model.config.ctc_loss_reduction = "sum"
    random = np.random.default_rng(0)
    states = [random.normal(size=(count, 24)).astype("f") for count in steps]
    ours = recogniser.losses(states, [[3]] * len(steps))
    inputs = [(torch.tensor(own)[None], torch.ones(1, len(own), dtype=int)) for own in states]
    expected = torch.stack([model(*pair, labels=torch.tensor([[3]])).loss for pair in inputs])
    torch.testing.assert_close(ours, expected, atol=1e-4, rtol=1e-4)
    (ours + expected).sum().backward()
    for name, value in theirs.items():
        torch.testing.assert_close(
            recogniser.trainable[name].grad, value.grad, atol=1e-3, rtol=1e-3
        )


@pytest.mark.parametrize("bf16", [False, True])
def test_each_utterance_of_a_batch_gets_its_own_mix_of_clusters(backbone, bf16):
    recogniser, random = backbone.load(SPEC, "cpu"), np.random.default_rng(0)
    blend = adapters.with_clusters(recogniser.initial_weights(0), 3, 0)
    recogniser.load({k: random.normal(0, 0.3, v.shape).astype("f") for k, v in blend.items()})
    states, mix = [recogniser.frozen_states(wave) for wave in WAVES], np.eye(3)

    def losses(own, shares):
        return recogniser.losses(own, [[3, 4]] * len(own), shares).tolist()

    alone = [losses([own], mix[[at]])[0] for at, own in enumerate(states)]
    with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
        assert losses(states, mix) == pytest.approx(alone, rel=0.03 if bf16 else 1e-4)
        assert losses(states, mix[::-1]) != pytest.approx(alone, rel=0.03)


@given(st.lists(st.integers(1, len(PIECES) - 1), max_size=20))
def test_words_are_the_tokenizers(backbone, processor, path):
    assert [word.text for word in backbone.words(path)] == processor.tokenizer.decode(path).split()


def test_a_long_pause_separates_words_and_each_word_has_its_frames(backbone):
    a, b, blank = PIECES.index("\u2581a"), PIECES.index("b"), backbone.blank
    path = [blank, a, a, blank, b, blank, blank, blank, b]
    assert backbone.words(path) == [("abb", 1, 8)]
    assert backbone.words(path, pause=3) == [("ab", 1, 4), ("b", 8, 8)]


@pytest.mark.parametrize("samples", [1, 319, 320, 799, 800, 801, 1440, 5000])
def test_a_text_fits_exactly_when_its_loss_is_finite(backbone, samples):
    recogniser = backbone.load(SPEC, "cpu")
    states = [recogniser.frozen_states(WAVES[0][:samples])]
    for text in ("a", "a b", "a a", "a b c d e a b c", "a b c d e a b c d"):
        loss = recogniser.losses(states, [backbone.target(text, samples)])
        assert backbone.fits(text, samples) == loss.isfinite().item()


@pytest.mark.parametrize("tuning", ["lora", "full"])
def test_training_leaves_frozen_layers_and_batch_statistics_alone(backbone, tuning):
    recogniser = backbone.load(
        SPEC.model_copy(update={"tuning": tuning, "frozen_layers": 1}), "cpu"
    )
    before = {name: value.clone() for name, value in recogniser.network.state_dict().items()}
    runner, spoken = Runner(recogniser, None), [utterance("ab cd", wave) for wave in WAVES]
    recipe = RECIPE.model_copy(update={"dropout": 0.2, "layer_drop": 0.1, "epochs": 4})
    examples = training.examples_of(runner, spoken, [1, 1, 1], False)
    trained = training.train(recogniser, recogniser.initial_weights(0), examples, recipe, 0).weights
    after = recogniser.network.state_dict()
    moved = {name for name, value in before.items() if not torch.equal(value, after[name])}
    assert moved and moved <= set(trained)
    assert not any("layers.0." in name or "running" in name for name in moved)
    states = [recogniser.frozen_states(WAVES[0])]
    once, again = (recogniser.posteriors(trained, states, None)[0] for _ in range(2))
    assert np.array_equal(once, again)  # dropout and layer drop are off again


def test_a_damaged_tokenizer_is_named(backbone, tmp_path):
    copy_backbone(backbone, tmp_path / "copy")
    (tmp_path / "copy/tokenizer.json").write_text("{")
    with pytest.raises(InputError, match=r"tokenizer\.json is missing or unreadable"):
        families.find(str(tmp_path / "copy"))
