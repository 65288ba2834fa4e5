"""What is lost when a recording's channels are mixed."""

import numpy as np

from fcpfl_app.base.values import Floats

_WINDOW_SECONDS = 0.128
_BAND_HERTZ, _BANDS = 250, 16
_DOMINANCE = 10.0  # in energy. One voice in a room differs far less between two microphones.
_OWN_SHARE = 0.3  # of a channel's energy, that lies where it dominates
_AUDIBLE_SHARE = 0.01  # of all energy, so that the hiss of an unused channel is nobody
_CANCELLED = 0.2  # the energy of the channels' sum, over the sum of their energies


def mixed(block: Floats) -> Floats:
    """The mean of the channels. numpy is slow along so short an axis."""
    if block.shape[1] <= 2:
        return block[:, 0] if block.shape[1] == 1 else (block[:, 0] + block[:, 1]) / 2
    mean: Floats = block.mean(axis=1)
    return mean


class Comparison:
    """Takes a row's blocks one by one, and compares their channels."""

    def __init__(self, channels: int) -> None:
        self._energy, self._own = np.zeros(channels), np.zeros(channels)
        self._apart = self._summed = 0.0

    def add(self, block: Floats, rate: int) -> None:
        if block.shape[1] != len(self._energy) or block.shape[1] == 1:
            return
        waves = np.ascontiguousarray(block.T, np.float64)
        waves -= waves.mean(axis=1, keepdims=True)
        self._apart += float(np.square(waves).sum())
        self._summed += float(np.square(waves.sum(axis=0)).sum())
        width = round(_WINDOW_SECONDS * rate)
        if not (count := len(block) // width):
            return
        windows = waves[:, : count * width].reshape(len(waves), count, width) * np.hanning(width)
        band = round(_BAND_HERTZ * _WINDOW_SECONDS)
        bands = min(_BANDS, width // 2 // band)
        power = np.square(np.abs(np.fft.rfft(windows)[..., : bands * band]))
        cells = power.reshape(len(waves), count, bands, band).sum(axis=-1)
        dominant = cells > _DOMINANCE * (cells.sum(axis=0) - cells) / (len(waves) - 1)
        self._energy += cells.sum(axis=(1, 2))
        self._own += (cells * dominant).sum(axis=(1, 2))

    @property
    def cancel(self) -> bool:
        return self._summed < _CANCELLED * self._apart

    @property
    def voiced(self) -> tuple[int, ...]:
        """The channels, counted from 1, that hold a sound which the others hardly do."""
        own = self._own > np.maximum(_OWN_SHARE * self._energy, _AUDIBLE_SHARE * self._energy.sum())
        return tuple(int(index) + 1 for index in np.flatnonzero(own))
