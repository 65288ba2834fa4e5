"""Synthetic speech with graded slowing, pausing and slurring, from piper voices."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import soxr

from fcpfl_app.base.errors import InputError
from fcpfl_app.base.values import Floats
from fcpfl_app.corpus.audio import RATE

_REPOSITORY = "rhasspy/piper-voices"
_VOICES = tuple(f"en/en_US/{name}/medium/en_US-{name}-medium.onnx" for name in ("ljspeech", "john"))
# Slurring: voiceless consonants become voiced, and some lose their place.
_SLURS = {"p": "b", "t": "d", "k": "\u0261", "f": "v", "s": "\u0283", "\u03b8": "d", "\u0279": "w"}


@dataclass(frozen=True)
class Speaker:
    voice: int
    pitch: float  # scales the formants too, as another vocal tract would
    impairment: float  # 0 to 1


class Synthesiser:
    def __init__(self) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        try:
            import onnxruntime
            from piper import PiperVoice
        except ImportError as error:
            raise InputError(
                "The demo's synthetic speech needs piper-tts (GPL-3.0). Run: pip install piper-tts"
            ) from error
        onnxruntime.disable_telemetry_events()
        self._voices: list[Any] = [
            PiperVoice.load(_fetch(path), _fetch(f"{path}.json")) for path in _VOICES
        ]

    def say(self, text: str, speaker: Speaker, random: np.random.Generator) -> Floats:
        from piper import SynthesisConfig
        from scipy import signal

        voice, level = self._voices[speaker.voice % len(self._voices)], speaker.impairment
        phonemes: list[str] = []
        for phoneme in voice.phonemize(f"{text}.")[0]:
            if phoneme == " " and random.random() < 0.25 * level:
                phonemes.append(",")  # the voice pauses at a comma
            slurred = random.random() < 0.7 * level
            phonemes.append(_SLURS.get(phoneme, phoneme) if slurred else phoneme)
        # piper's own noise cannot be seeded, so it is off.
        slowing = SynthesisConfig(
            length_scale=(1 + 0.45 * level) * speaker.pitch, noise_scale=0.0, noise_w_scale=0.0
        )
        wave = voice.phoneme_ids_to_audio(voice.phonemes_to_ids(phonemes), slowing)
        wave = soxr.resample(wave, voice.config.sample_rate * speaker.pitch, RATE)
        muffle = signal.butter(4, 6000 - 4000 * level, fs=RATE, output="sos")
        wave = np.pad(signal.sosfilt(muffle, wave), RATE // 10)
        return np.asarray(0.5 * wave / np.abs(wave).max() + random.normal(0, 0.002, len(wave)))


def _fetch(path: str) -> str:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(_REPOSITORY, path)
    try:
        return cached if isinstance(cached, str) else hf_hub_download(_REPOSITORY, path)
    except Exception as error:  # the hub client raises OS, value and HTTP errors of many kinds
        raise InputError(
            f"The demo's voices could not be downloaded from {_REPOSITORY} on huggingface.co "
            f"({type(error).__name__}). Check the connection."
        ) from error
