"""Cluster adapters, against a plain model into which each utterance's mixture is merged."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fcpfl_app.base.errors import InputError
from fcpfl_app.privacy import aggregation
from fcpfl_app.recognition import training
from fcpfl_app.speech import adapters, backbone
from tests.builders import tiny_backbone
from tests.recognition.test_training import RECIPE, examples
from tests.speech.test_recogniser import WAVES, build, merged, plain_logits, shaken

GATES = np.array([[0.7, 0.3, 0], [0, 0, 1], [0.2, 0.3, 0.5], [0, 1, 0]])


def blend(recogniser):
    random = np.random.default_rng(2)
    return {
        name: random.normal(0, 0.1, value.shape).astype("f") if "cluster_" in name else value
        for name, value in adapters.with_clusters(shaken(recogniser), 3, 0).items()
    }


def merged_for(folder, weights, shares):
    model = merged(folder, {k: v for k, v in weights.items() if "cluster_" not in k})
    for name in (name for name in weights if name.endswith("cluster_A")):
        layer = name.removesuffix("cluster_A")
        change = np.einsum("c,cri,cro->oi", shares, weights[name], weights[f"{layer}cluster_B"])
        model.state_dict()[f"{layer}weight"].add_(torch.tensor(change))
    return model


@pytest.mark.parametrize("architecture", backbone.ARCHITECTURES)
def test_one_batch_gives_each_utterance_its_own_mixture(tmp_path, architecture):
    folder = tiny_backbone(tmp_path, architecture)
    recogniser = build(folder)
    weights = blend(recogniser)
    recogniser.load(weights)
    output = recogniser.upper([recogniser.lower(wave) for wave in WAVES], gates=GATES)
    for wave, shares, logits in zip(WAVES, GATES, output.logits, strict=True):
        expected = plain_logits(merged_for(folder, weights, shares), wave)
        torch.testing.assert_close(logits[: len(expected)], expected, atol=5e-4, rtol=1e-4)


def test_new_cluster_adapters_change_nothing_and_can_be_unloaded(tiny):
    recogniser = build(tiny)
    weights, lowered = shaken(recogniser), [recogniser.lower(wave) for wave in WAVES]
    recogniser.load(adapters.with_clusters(weights, 3, 0))
    grown = recogniser.upper(lowered, gates=GATES).logits
    with pytest.raises(InputError, match="do not belong"):
        recogniser.upper(lowered)
    recogniser.load(weights)
    torch.testing.assert_close(grown, recogniser.upper(lowered).logits, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_training_moves_the_shared_adapter_and_only_the_clusters_that_have_a_share(tiny, precision):
    recogniser = build(tiny, device="auto")
    start = adapters.with_clusters(recogniser.initial_weights(0), 3, 0)
    batch = [replace(example, gates=[0.6, 0, 0.4]) for example in examples(recogniser)]
    recipe = RECIPE.model_copy(update={"precision": precision})
    trained = training.train(recogniser, start, batch, recipe, 0).weights
    for name in (name for name in start if "lora_" in name or "cluster_" in name):
        moved = trained[name] != start[name]
        assert moved.any()
        assert "lora_" in name or moved.any(axis=(1, 2)).tolist() == [True, False, True]


@given(st.lists(st.lists(st.sampled_from([0, 0.5, 7]), min_size=3, max_size=3), min_size=1))
def test_each_cluster_adapter_is_averaged_by_its_own_weights(by_site):
    start, *updates = np.random.default_rng(0).normal(size=(len(by_site) + 1, 3, 2, 4)).astype("f")
    average = aggregation.Average({"cluster_A": start})
    for update, weights in zip(updates, by_site, strict=True):
        average.add({"cluster_A": update}, 1.0, weights)
    for cluster, weights in enumerate(np.transpose(by_site)):
        parts = [update[cluster] for update in updates]
        expected = np.average(parts, 0, weights) if weights.any() else start[cluster]
        assert average.result()["cluster_A"][cluster] == pytest.approx(expected, abs=1e-6)
