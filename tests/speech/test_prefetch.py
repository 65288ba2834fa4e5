"""Reading ahead, and recovery from running out of memory."""

import threading

import pytest
import torch

from fcpfl_app.corpus.clips import Clip
from fcpfl_app.recognition import training
from fcpfl_app.speech.prefetch import read_ahead
from fcpfl_app.speech.runner import Runner
from tests.checks import distance
from tests.recognition.test_training import RECIPE, examples
from tests.speech.test_recogniser import WAVES, build, shaken

STEADY = RECIPE.model_copy(update={"dropout": 0, "layer_drop": 0, "batch_seconds": 99, "epochs": 2})


def test_reading_keeps_order_and_stays_only_a_little_ahead():
    read, third = [], threading.Event()

    def reader(item):
        read.append(item)
        if item == 2:
            third.set()
        return -item

    ready = read_ahead(reader, range(10))
    assert next(ready) == 0
    assert third.wait(30)
    assert read == [0, 1, 2]
    assert list(ready) == [-item for item in range(1, 10)]


def test_an_error_in_reading_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(read_ahead(lambda item: 1 / item, [1, 0, 2]))


def test_a_read_that_runs_out_of_memory_is_tried_again_between_batches():
    def reader(item):
        if item == 1 and threading.current_thread() is not caller:
            raise RuntimeError("CUDA error: out of memory")
        return item

    caller = threading.current_thread()
    assert list(read_ahead(reader, range(5))) == list(range(5))


def cramp(recogniser, most, error=torch.OutOfMemoryError):
    """Fails on a batch of over `most` utterances. Gives the sizes that were tried."""
    forward, tried = recogniser._forward, []

    def cramped(lowered, *others, **named):
        tried.append(len(lowered))
        if len(lowered) > most:
            raise error("no room")
        return forward(lowered, *others, **named)

    recogniser._forward = cramped
    return tried


def test_a_batch_that_does_not_fit_is_split_and_trains_the_same_model(tiny):
    recogniser = build(tiny)
    start, batch = shaken(recogniser), examples(recogniser)
    roomy = training.train(recogniser, start, batch, STEADY, 0)
    tried = cramp(recogniser, 1)
    split = training.train(recogniser, start, batch, STEADY, 0)
    assert tried == [4, 2] + [1] * 8
    assert split.loss == pytest.approx(roomy.loss, rel=1e-3)
    assert distance([split.weights], [roomy.weights]) < 0.01 * distance([start], [roomy.weights])


def test_scoring_splits_too(tiny):
    runner, clips = Runner(build(tiny), None), [Clip.of(wave) for wave in WAVES]
    weights = shaken(runner.recogniser)
    roomy = dict(runner.posteriors(weights, clips))
    tried = cramp(runner.recogniser, 2)
    for index, found in runner.posteriors(weights, clips):
        assert found == pytest.approx(roomy.pop(index), abs=1e-4)
    assert (tried, roomy) == ([4, 2, 2], {})


@pytest.mark.parametrize(
    ("error", "attempts"), [(torch.OutOfMemoryError, [4, 2, 1]), (RuntimeError, [4])]
)
def test_one_utterance_that_does_not_fit_and_other_errors_are_raised(tiny, error, attempts):
    recogniser = build(tiny)
    tried = cramp(recogniser, 0, error)
    with pytest.raises(error):
        training.train(recogniser, recogniser.pretrained, examples(recogniser), STEADY, 0)
    assert tried == attempts
