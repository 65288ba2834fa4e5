import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fcpfl_app.base.errors import RunError
from fcpfl_app.corpus.clips import Clip, Utterance
from fcpfl_app.corpus.manifest import Row
from fcpfl_app.recognition import training
from fcpfl_app.speech.batches import by_length
from fcpfl_app.speech.ctc import Output, ctc_losses
from fcpfl_app.speech.dropout import Dropout
from fcpfl_app.speech.runner import Runner
from fcpfl_app.speech.spec import TrainingSpec
from tests.builders import ARCHITECTURES, silence, sing, tiny_backbone, tone
from tests.checks import distance
from tests.speech.test_recogniser import build, shaken

RECIPE = TrainingSpec(
    epochs=6,
    learning_rate=0.01,
    batch_seconds=2.0,
    dropout=0.1,
    layer_drop=0.1,
    trim_silence=False,
    precision="fp32",
)


def utterance(text, wave):
    return Utterance(Row(None, 2, None, "someone", text), Clip.of(wave))


def examples(recogniser, texts=("AB C", "DE", "CAB ED", "BAD")):
    random = np.random.default_rng(0)
    utterances = [utterance(text, sing(text, random)) for text in texts]
    return training.examples_of(Runner(recogniser, None), utterances, [1] * len(texts), False)


def ctc_by_enumeration(probabilities, target):
    total = 0.0
    for path in itertools.product(range(3), repeat=len(probabilities)):
        if [symbol for symbol, _ in itertools.groupby(path) if symbol] == target:
            total += np.prod(probabilities[np.arange(len(path)), path])
    return -np.log(total)


def test_equation_5():
    logits = torch.randn(2, 5, 3, generator=torch.Generator().manual_seed(0))
    batch = [training.Example(None, 0, [1, 1], 0.3), training.Example(None, 0, [2], 0.9)]
    p = logits.softmax(-1).numpy()
    expected = 0.3 * ctc_by_enumeration(p[0], [1, 1]) + 0.9 * ctc_by_enumeration(p[1, :3], [2])
    loss = training.weighted_loss(
        ctc_losses(Output(logits, logits, [5, 3]), [[1, 1], [2]], 0), batch
    )
    assert loss.item() == pytest.approx(expected, rel=1e-5)


def loss_of(recogniser, batch):
    losses = recogniser.losses([e.states() for e in batch], [e.target for e in batch])
    return training.weighted_loss(losses, batch)


def gradient(recogniser, batch, clipped=False):
    parameters = list(recogniser.trainable.values())
    for parameter in parameters:
        parameter.grad = None
    loss_of(recogniser, batch).backward()
    if clipped:
        training.clip(parameters, batch)
    return torch.cat([parameter.grad.ravel() for parameter in parameters])


def test_halving_a_weight_halves_that_utterances_gradient(tiny):
    recogniser = build(tiny)
    recogniser.load(shaken(recogniser))
    first, second = examples(recogniser)[:2]
    half = replace(first, weight=0.5)
    expected = gradient(recogniser, [first]) / 2 + gradient(recogniser, [second])
    torch.testing.assert_close(gradient(recogniser, [half, second]), expected, atol=1e-3, rtol=1e-3)
    whole = gradient(recogniser, [first], clipped=True)
    assert whole.norm() < gradient(recogniser, [first]).norm()
    torch.testing.assert_close(gradient(recogniser, [half], clipped=True), whole / 2)


def test_the_proximal_term_has_the_gradient_mu_times_the_drift():
    now, then = torch.tensor([1.0, -2.0], requires_grad=True), torch.tensor([0.5, 1.0])
    training.proximal_term([now], [then], 0.1).backward()
    torch.testing.assert_close(now.grad, torch.tensor([0.05, -0.3]))


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize(
    ("tuning", "precision"), [("lora", "fp32"), ("lora", "bf16"), ("full", "bf16")]
)
def test_training_lowers_the_loss_and_moves_every_adapter(
    tmp_path, architecture, tuning, precision
):
    device = "auto"  # so that this covers a GPU where there is one
    recogniser = build(tiny_backbone(tmp_path, architecture), tuning, device=device)
    start, batch = recogniser.initial_weights(0), examples(recogniser)

    before = loss_of(recogniser, batch)
    recipe = RECIPE.model_copy(update={"precision": precision})
    trained = training.train(recogniser, start, batch, recipe, seed=0).weights
    assert loss_of(recogniser, batch) < 0.8 * before
    assert all((trained[k] != start[k]).any() for k in start if "k_proj.bias" not in k)


def test_the_seed_alone_decides_the_result(tiny):
    recogniser = build(tiny)
    start, batch = recogniser.initial_weights(0), examples(recogniser)
    first, other, again = (
        [training.train(recogniser, start, batch, RECIPE, seed).weights] for seed in (1, 2, 1)
    )
    assert distance(first, again) == 0 < distance(first, other)


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_dropout_drops_its_share_everywhere_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    dropped = Dropout(rate)(torch.ones(20001, 4))
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([rate] * 4, abs=0.015)
    assert dropped.unique().tolist() == pytest.approx([0, 1 / (1 - rate)])


def test_trimming_cuts_silence_and_never_the_room_for_the_text(tiny):
    wave = np.concatenate([silence(2), tone(300, 1), silence(2)])
    utterances = [utterance(text, wave) for text in ("ABC", "ABCDE" * 8)]
    short, long = training.examples_of(Runner(build(tiny), None), utterances, [1, 1], True)
    assert len(short.states()) / 50 == pytest.approx(short.seconds) == pytest.approx(1.3, abs=0.06)
    assert long.seconds == pytest.approx(5, abs=0.03)


def test_divergence_is_an_error(tiny):
    recogniser = build(tiny)
    start = {name: value * np.nan for name, value in recogniser.pretrained.items()}
    with pytest.raises(RunError, match="diverged"):
        training.train(recogniser, start, examples(recogniser), RECIPE, 0)


@given(st.lists(st.floats(0.1, 20), max_size=40), st.floats(0.5, 30), st.integers(0, 9))
def test_batches_hold_each_utterance_once_within_the_budget(seconds, budget, seed):
    batches = by_length(seconds, budget, np.random.default_rng(seed))
    assert sorted(itertools.chain(*batches)) == list(range(len(seconds)))
    assert all(len(b) == 1 or len(b) * max(seconds[i] for i in b) <= budget for b in batches)


def test_sorting_leaves_little_padding():
    seconds = np.random.default_rng(0).uniform(1, 8, 300)
    batches = by_length(seconds.tolist(), 24, np.random.default_rng(1))
    assert sum(len(b) * seconds[b].max() for b in batches) < 1.05 * seconds.sum()


def test_loading_and_training_leave_the_callers_random_numbers_alone(tiny):
    before = torch.get_rng_state()
    recogniser = build(tiny)
    training.train(recogniser, recogniser.initial_weights(0), examples(recogniser), RECIPE, 5)
    assert (torch.get_rng_state() == before).all()
