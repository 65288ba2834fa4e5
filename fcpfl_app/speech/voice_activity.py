"""Silero's voice-activity detector, from the weights in its package.

The package is never imported, since that would set torch to one thread for the whole process. Its
own runners need a pickle or ONNX Runtime, which reports to Microsoft. The tests hold this to them.
"""

from functools import cache
from importlib.metadata import distribution

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from fcpfl_app.base.values import Floats

FRAME = 512  # samples of 16 kHz audio
_CONTEXT, _BINS, _STATE = 64, 129, 128
_STRIDES = {"conv1": 1, "conv2": 2, "conv3": 2, "conv4": 1}


@cache
def _weights() -> dict[str, Tensor]:
    path = distribution("silero-vad").locate_file("silero_vad/data/silero_vad_16k.safetensors")
    return load_file(str(path))


@torch.no_grad()
def speech_probabilities(wave: Floats) -> Floats:
    """One for each `FRAME`, with the last filled up by silence. It is safe in threads."""
    weights = _weights()
    padded = torch.tensor(np.pad(wave, (_CONTEXT, -len(wave) % FRAME)), dtype=torch.float32)
    frames = padded.unfold(0, _CONTEXT + FRAME, FRAME)[:, None]
    frames = functional.pad(frames, (0, _CONTEXT), "reflect")
    spectrum = functional.conv1d(frames, weights["stft_conv.weight"], stride=_BINS - 1)
    states = torch.hypot(spectrum[:, :_BINS], spectrum[:, _BINS:])
    for name, stride in _STRIDES.items():
        weight, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
        states = functional.conv1d(states, weight, bias, stride, padding=1).relu()
    memory = torch.nn.LSTM(_STATE, _STATE, device="meta")
    own = {name: weights[f"lstm_cell.{name.removesuffix('_l0')}"] for name in memory.state_dict()}
    memory.load_state_dict(own, assign=True)
    heard = memory(states[..., 0])[0].relu()
    logits = heard @ weights["final_conv.weight"].flatten() + weights["final_conv.bias"]
    found: Floats = logits.sigmoid().numpy()
    return found
