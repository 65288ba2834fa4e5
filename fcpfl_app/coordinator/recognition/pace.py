"""A first guess at a run's time, from the backbone's size and this machine's arithmetic."""

import time
from functools import cache

import torch

from fcpfl_app.config.keys import Config
from fcpfl_app.speech import families, hardware, memory
from fcpfl_app.speech.backbone import CtcBackbone

# Whisper's encoder has two fifths of its weights, and hears 1500 frames of any utterance.
_WHISPER_FRAMES = 0.4 * 1500 / 4  # for each second of a four-second one
_FASTEST = 300  # times real time: on a GPU, short batches wait for Python and not for arithmetic


@cache
def _flops(device: torch.device, dtype: torch.dtype) -> float:
    """Of one product. A pass of wav2vec2 or Parakeet reaches about the same on a CPU."""
    rows, width = 256, 1024
    left, right = (torch.ones(n, width, device=device, dtype=dtype) for n in (rows, width))
    seconds = []
    for _ in range(5):
        began = time.perf_counter()
        (left @ right)[0, 0].item()  # which waits for a GPU
        seconds.append(time.perf_counter() - began)
    return 2 * rows * width * width / min(seconds)


def seconds_for(work: float, config: Config) -> float:
    """`work` is in forward passes over a second of audio, as `workload` counts it."""
    backbone, device = families.find(config.backbone), hardware.pick_device(config.device)
    frames = 1 / backbone.frame_seconds if isinstance(backbone, CtcBackbone) else _WHISPER_FRAMES
    operations = 2 * memory.weight_bytes(backbone) / 4 * frames
    # About half of the work is scoring, which is always in fp32.
    training = (
        torch.bfloat16 if hardware.trains_in_bf16(config.precision, device) else torch.float32
    )
    slowness = (1 / _flops(device, torch.float32) + 1 / _flops(device, training)) / 2
    return work * max(operations * slowness, 1 / _FASTEST)


def estimate(work: float, config: Config, *, simulated: bool) -> str:
    minutes = max(2, round(seconds_for(work, config) / 60))
    amount = f"{minutes} minutes" if minutes < 120 else f"{round(minutes / 60)} hours"
    where = "on this machine" if simulated else "if one machine like this did all the sites' work"
    early = " It ends sooner if the dev score stops improving." * (config.rounds == "auto")
    return f"As a rough guess, the run will take {amount} {where}.{early}"
