"""The paper's four changes to training audio. Each is made half of the time."""

import numpy as np

from fcpfl_app.base.values import Floats
from fcpfl_app.corpus.audio import RATE


def augment(wave: Floats, seed: int) -> Floats:
    from librosa import effects

    random = np.random.default_rng(seed)
    noise, pitch, stretch, shift = random.random(4) < 0.5
    if noise:
        wave = wave + random.normal(0, random.uniform(0.001, 0.015), len(wave)).astype(np.float32)
    if pitch:
        wave = effects.pitch_shift(wave, sr=RATE, n_steps=random.uniform(-4, 4))
    if stretch:
        wave = effects.time_stretch(wave, rate=random.uniform(0.8, 1.25))
    if shift:
        wave = np.roll(wave, round(random.uniform(-0.05, 0.5) * len(wave)))
    return wave
