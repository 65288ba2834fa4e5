"""A CTC model as one ONNX graph, from 16 kHz samples of any length to logits."""

import json
import logging
import os
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import ParakeetFeatureExtractor

from fcpfl_app.base.files import write_atomically
from fcpfl_app.corpus.audio import RATE
from fcpfl_app.speech.backbone import CtcBackbone
from fcpfl_app.speech.parakeet.backbone import ParakeetBackbone
from fcpfl_app.speech.wav2vec2.backbone import Wav2Vec2Backbone

_MODEL = "model.onnx"
_LOG_GUARD, _SPREAD_GUARD = 2**-24, 1e-5  # those of Parakeet's feature extractor


def _at_least(audio: Tensor, samples: int) -> Tensor:
    return functional.pad(audio, (0, torch.sym_max(0, samples - audio.shape[1])))


class _Wav2Vec2(nn.Module):
    def __init__(self, backbone: Wav2Vec2Backbone, network: Any) -> None:
        super().__init__()
        self.network, self._fewest = network, backbone.receptive_field
        self._normalises = backbone.normalises_input

    def forward(self, audio: Tensor) -> Tensor:
        if self._normalises:
            centred = audio - audio.mean()
            audio = centred / (centred.square().mean() + 1e-7).sqrt()
        return self.network(_at_least(audio, self._fewest)).logits  # type: ignore[no-any-return]


class _Parakeet(nn.Module):
    """With the feature extractor inside, and its Fourier transform as a convolution."""

    def __init__(self, backbone: ParakeetBackbone, network: Any) -> None:
        super().__init__()
        extractor: Any = ParakeetFeatureExtractor.from_dict(dict(backbone.extractor))
        self.network, self._fewest = network, backbone.fewest_samples
        self._size, self._hop = extractor.n_fft, extractor.hop_length
        self._emphasis = extractor.preemphasis or 0.0
        window = torch.hann_window(extractor.win_length, periodic=False, dtype=torch.float64)
        spare = self._size - len(window)
        window = functional.pad(window, (spare // 2, spare - spare // 2))
        waves = torch.fft.rfft(torch.diag(window)).T
        self.waves = nn.Buffer(torch.cat([waves.real, waves.imag])[:, None].float())
        self.bands = nn.Buffer(torch.cat([extractor.mel_filters] * 2, dim=1).float())

    def forward(self, audio: Tensor) -> Tensor:
        audio = _at_least(audio, self._fewest)
        audio = audio - self._emphasis * functional.pad(audio, (1, 0))[:, :-1]
        centred = functional.pad(audio, (self._size // 2, self._size // 2))[:, None]
        spectrum = functional.conv1d(centred, self.waves, stride=self._hop)[..., :-1]
        mel = (self.bands @ spectrum.square() + _LOG_GUARD).log().mT
        mel = mel - mel.mean(1, keepdim=True)
        spread = (mel.square().sum(1, keepdim=True) / (mel.shape[1] - 1)).sqrt()
        hidden = self.network.encoder(mel / (spread + _SPREAD_GUARD)).last_hidden_state
        head = self.network.ctc_head
        return functional.linear(hidden, head.weight.flatten(1), head.bias)


@contextmanager
def _hushed() -> Iterator[None]:
    """The exporter and the quantiser give advice that is meant for programmers."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)


def save(backbone: CtcBackbone, network: Any, folder: Path, int8: bool) -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it is read when ONNX Runtime is imported
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass

    whole: nn.Module
    if isinstance(backbone, ParakeetBackbone):
        whole = _Parakeet(backbone, network)
    else:
        assert isinstance(backbone, Wav2Vec2Backbone), "there are two CTC families"
        whole = _Wav2Vec2(backbone, network)
    with _hushed():
        program = torch.onnx.export(
            whole.eval(),
            (torch.zeros(1, 2 * RATE),),
            input_names=["audio"],
            output_names=["logits"],
            dynamic_shapes=({1: "samples"},),
            dynamo=True,
            verbose=False,
        )
        assert program, "the exporter raises if it fails"
        ClearMetadataAndDocStringPass()(program.model)  # it holds the paths of this machine
        if not int8:
            program.save(folder / _MODEL)
        else:
            (unrounded := folder / "fp32").mkdir()
            program.save(unrounded / _MODEL)
            _quantise(unrounded / _MODEL, folder / _MODEL)
            shutil.rmtree(unrounded)
    symbols = {"format": 1, "tokens": backbone.tokens, "frame_seconds": backbone.frame_seconds}
    write_atomically(folder / "tokens.json", json.dumps(symbols))
    shutil.copyfile(Path(__file__).with_name("onnx_runner.py"), folder / "transcribe.py")


def _quantise(source: Path, target: Path) -> None:
    """Only the linear layers. Without VNNI, a product of all eight bits overflows."""
    from onnxruntime.quantization import QuantType, quantize_dynamic

    quantize_dynamic(
        source,
        target,
        op_types_to_quantize=["MatMul"],
        per_channel=True,
        reduce_range=True,
        weight_type=QuantType.QInt8,
    )
