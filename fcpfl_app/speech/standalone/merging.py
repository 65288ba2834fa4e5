"""A trained model as a plain transformers one, with its adapters merged into the weights."""

import shutil
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.values import Floats, Weights
from fcpfl_app.corpus.audio import RATE
from fcpfl_app.speech.backbone import Backbone
from fcpfl_app.speech.loading import load_network, quietly
from fcpfl_app.speech.whisper.backbone import WhisperBackbone

Shares = Sequence[tuple[float, Weights]]  # networks, each with its share. The shares sum to 1.


def _changes(weights: Weights) -> dict[str, Callable[[], Floats]]:
    """What the adapters add to each weight. Every cluster adapter counts in full."""

    def of(layer: str) -> Floats:
        change = weights[f"{layer}lora_B"] @ weights[f"{layer}lora_A"]
        pairs = (weights.get(f"{layer}cluster_{side}", ()) for side in "BA")
        return sum((up.T @ down for up, down in zip(*pairs, strict=True)), change)

    layers = (name.removesuffix("lora_A") for name in weights if name.endswith("lora_A"))
    return {f"{layer}weight": partial(of, layer) for layer in layers}


@torch.no_grad()
def merged(backbone: Backbone, shares: Shares) -> Any:
    """The mean of the networks' weights. That of their adapters' factors would be another model."""
    network = load_network(backbone).eval().requires_grad_(False)

    def parameter(name: str) -> Any:
        # Parakeet's recogniser holds that layer inside a stand-in.
        return network.get_parameter(name.replace("k_proj.projection.", "k_proj."))

    try:
        for share, weights in shares:
            for name, change in _changes(weights).items():
                parameter(name).add_(torch.tensor(change()), alpha=share)
        for name in shares[0][1] if shares else ():
            if not name.endswith(("lora_A", "lora_B", "cluster_A", "cluster_B")):
                parameter(name).copy_(sum(s * torch.tensor(w[name]) for s, w in shares))
    except (AttributeError, KeyError, RuntimeError) as error:
        raise InputError("These weights were trained with another backbone or tuning.") from error
    return network


def save(backbone: Backbone, network: Any, folder: Path) -> None:
    for pattern in backbone.files:
        for path in backbone.folder.glob(pattern):
            shutil.copyfile(path, folder / path.name)
    if isinstance(backbone, WhisperBackbone):
        _decode_as_trained(backbone, network.generation_config)
    with quietly():
        network.save_pretrained(folder)


def _decode_as_trained(backbone: WhisperBackbone, generation: Any) -> None:
    """Left to itself, the pipeline would guess the language and search with five beams."""
    generation.num_beams, generation.do_sample, generation.forced_decoder_ids = 1, False, None
    generation.return_timestamps = False
    if len(prompt := backbone.prompt) > 2:
        generation.language = backbone.tokenizer.id_to_token(prompt[1])
        generation.task = "transcribe"


def pipeline(backbone: Backbone, folder: Path) -> Callable[[Floats], str]:
    """From 16 kHz samples to text, as a user of the folder gets it."""
    with quietly():
        run: Any = transformers.pipeline(
            "automatic-speech-recognition", model=str(folder), device="cpu"
        )

    def transcribe(wave: Floats) -> str:
        is_long = len(wave) > backbone.longest_training_seconds * RATE
        with quietly():
            return str(run(wave, **({"return_timestamps": True} if is_long else {}))["text"])

    return transcribe
