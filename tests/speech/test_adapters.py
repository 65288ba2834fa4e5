"""Cluster adapters, against a plain model into which each utterance's mixture is merged."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.parts import SHARED, Part
from fcpfl_app.clustering.router import Router
from fcpfl_app.recognition import training
from fcpfl_app.recognition.layout import Layout
from fcpfl_app.speech import adapters
from tests.builders import ARCHITECTURES, tiny_backbone
from tests.checks import distance
from tests.recognition.test_training import RECIPE, examples
from tests.speech.test_recogniser import WAVES, build, merged, plain_logits, shaken

MIX = np.array([[0.7, 0.3, 0], [0, 0, 1], [0.2, 0.3, 0.5], [0, 1, 0]])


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


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_one_batch_gives_each_utterance_its_own_mixture(tmp_path, architecture):
    folder = tiny_backbone(tmp_path, architecture)
    recogniser = build(folder)
    weights = blend(recogniser)
    recogniser.load(weights)
    output = recogniser.forward([recogniser.frozen_states(wave) for wave in WAVES], mix=MIX)
    for wave, shares, logits in zip(WAVES, MIX, output.logits, strict=True):
        expected = plain_logits(merged_for(folder, weights, shares), wave)
        torch.testing.assert_close(logits[: len(expected)], expected, atol=5e-4, rtol=1e-4)


def test_new_cluster_adapters_change_nothing_and_can_be_unloaded(tiny):
    recogniser = build(tiny)
    weights, lowered = shaken(recogniser), [recogniser.frozen_states(wave) for wave in WAVES]
    recogniser.load(adapters.with_clusters(weights, 3, 0))
    grown = recogniser.forward(lowered, mix=MIX).logits
    with pytest.raises(InputError, match="do not belong"):
        recogniser.forward(lowered)
    recogniser.load(weights)
    torch.testing.assert_close(grown, recogniser.forward(lowered).logits, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_training_moves_the_shared_adapter_and_only_the_clusters_that_have_a_share(tiny, precision):
    recogniser = build(tiny, device="auto")
    start = adapters.with_clusters(recogniser.initial_weights(0), 3, 0)
    batch = [replace(example, mix=[0.6, 0, 0.4]) for example in examples(recogniser)]
    recipe = RECIPE.model_copy(update={"precision": precision})
    trained = training.train(recogniser, start, batch, recipe, 0).weights
    for name in (name for name in start if "lora_" in name or "cluster_" in name):
        moved = trained[name] != start[name]
        assert moved.any()
        assert "lora_" in name or moved.any(axis=(1, 2)).tolist() == [True, False, True]


def test_a_networks_parts_are_the_shared_one_and_an_adapter_for_each_cluster(tiny):
    weights = blend(build(tiny))
    layout = Layout(router=Router(centres=[[0], [1], [2]]), owners=("shared", "cluster"))
    parts = layout.split(weights, 0)
    assert list(map(str, parts)) == ["shared-0", "cluster-0", "cluster-1", "cluster-2"]
    assert not set(parts[SHARED]) & set(parts[Part("cluster", 1)])
    assert distance([layout.join(parts, 0)], [weights]) == 0


def test_threads_that_share_a_recogniser_each_get_their_own_weights_and_mix(tiny):
    recogniser = build(tiny)
    models = [blend(recogniser), {name: 0.5 * v for name, v in blend(recogniser).items()}]
    states = [recogniser.frozen_states(WAVES[0])]

    def hear(case):
        return recogniser.posteriors(models[case % 2], states, MIX[case // 2 % 4][None])[0]

    alone = [hear(case) for case in range(8)]
    assert len({posteriors.tobytes() for posteriors in alone}) == 8
    with ThreadPoolExecutor(8) as pool:
        for case, posteriors in enumerate(pool.map(hear, range(96))):
            assert (posteriors == alone[case % 8]).all()
