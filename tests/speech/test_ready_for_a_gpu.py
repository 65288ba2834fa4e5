"""What a GPU needs of training, as far as a CPU can show it."""

import threading
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode

from fcpfl_app.recognition import training
from fcpfl_app.speech import families, hardware
from fcpfl_app.speech.batches import training_seconds
from fcpfl_app.speech.prefetch import read_ahead
from tests.recognition.test_training import examples
from tests.speech.test_parakeet import SPEC
from tests.speech.test_prefetch import STEADY
from tests.speech.test_recogniser import build


class Reads(TorchDispatchMode):
    """Counts the numbers that Python takes from tensors, for each of which a GPU is waited for."""

    count = 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.count += operator is torch.ops.aten._local_scalar_dense.default
        return operator(*args, **kwargs or {})


@pytest.mark.parametrize("family", ["parakeet", "wav2vec2"])
def test_training_does_not_read_a_number_in_every_step(tiny_models, family):
    recogniser = families.find(str(tiny_models[family])).load(SPEC, "cpu")
    start, batch = recogniser.initial_weights(0), examples(recogniser)
    with Reads() as reads:
        training.train(recogniser, start, batch, STEADY.model_copy(update={"epochs": 17}), 0)
    assert reads.count == 2


@given(st.floats(1, 60), st.floats(1, 1e6), st.floats(0, 200))
def test_a_larger_batch_fits_the_card_and_leaves_fifty_steps(usual, total, card):
    found = training_seconds(usual, total, card)
    assert found == usual or (usual < found <= 4 * card and total / found > 49.99)


@pytest.mark.parametrize(("fills", "steps"), [(False, 200), (True, 50)])
def test_only_a_recipe_that_allows_it_fills_the_card(tiny, monkeypatch, fills, steps):
    monkeypatch.setattr(hardware, "card_gigabytes", lambda device: 80)
    recogniser, seen = build(tiny), []
    batch = [replace(examples(recogniser, ["A"])[0], seconds=8)] * 200
    recipe = STEADY.model_copy(update={"epochs": 1, "batch_seconds": 8, "fills_gpu": fills})
    training.train(recogniser, recogniser.initial_weights(0), batch, recipe, 0, seen.append)
    assert len(seen) == steps


def test_several_threads_read_for_a_gpu(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    together = threading.Barrier(3, timeout=30)

    def read(item):
        together.wait()
        return item

    assert list(read_ahead(read, range(9), torch.device("cuda"))) == list(range(9))
