"""Samples that a program holds, in any type and either channel order, as 16 kHz mono."""

from numbers import Real
from typing import Any

import numpy as np
import soxr
from numpy.typing import NDArray

from speech_da.audio.clips import SAMPLE_RATE, check_channel, one_channel
from speech_da.audio.reader import MAX_RECORDING_SECONDS, Samples, too_long
from speech_da.errors import InputError

Buffer = bytes | bytearray | memoryview

_LOWEST_RATE, _HIGHEST_RATE = 4000, 384_000
_MOST_CHANNELS = 64
_LOUDEST = 16  # filters and decoders overshoot 1, but not this far
_FULL_16_BITS = 2**15
_FILE_STARTS = (b"RIFF", b"OggS", b"fLaC", b"\x1aE\xdf\xa3")  # the last is WebM's


def is_array(value: object) -> bool:
    return hasattr(value, "__array__") and not isinstance(value, Real)


def checked_rate(rate: Any, name: str = "sample_rate") -> int:
    if not (isinstance(rate, Real) and _LOWEST_RATE <= float(rate) <= _HIGHEST_RATE):
        raise InputError(f"{name} is {rate!r}. Give samples a second, from {_LOWEST_RATE} to {_HIGHEST_RATE}.")
    return round(float(rate))


def samples_of(array: Any, rate: int, channel: int | None, name: str) -> Samples:
    """`[frames]`, `[frames, channels]` or `[channels, frames]` to `[samples]` at `SAMPLE_RATE`."""
    values = _as_numpy(array, name)
    if not values.size:
        raise InputError(f"{name}: has no samples. Give some audio.")
    frames = values.T if _has_channels_first(values) else values
    if len(frames) > MAX_RECORDING_SECONDS * rate:
        raise too_long(name, MAX_RECORDING_SECONDS)
    if frames.dtype == np.int32 and _peak(frames) <= _FULL_16_BITS:  # as 32 bits, that would be inaudible
        frames = frames.astype(np.int16)
    samples = one_channel(_as_floats(frames, channel, name), channel)
    return samples if rate == SAMPLE_RATE else soxr.resample(samples, rate, SAMPLE_RATE)


class Pieces:
    """Converts audio that arrives a piece at a time. The samples do not depend on where it was cut."""

    _NAME = "The stream's audio"

    def __init__(self, rate: int, channel: int | None) -> None:
        self._resampler = None if rate == SAMPLE_RATE else soxr.ResampleStream(rate, SAMPLE_RATE, 1)
        self._channel, self._odd_byte, self._has_begun = channel, b"", False
        self._channels_first: bool | None = None

    def convert(self, piece: Any) -> Samples:
        """From an array as for `samples_of`, or the bytes of 16-bit mono samples, to `[samples]`."""
        values = _as_numpy(self._unpacked(bytes(piece)) if isinstance(piece, Buffer) else piece, self._NAME)
        if not values.size:
            return np.zeros(0, np.float32)
        if self._channels_first is None and values.shape[0] != values.shape[1]:  # a last piece may be a frame long
            self._channels_first = _has_channels_first(values)
        is_turned = self._channels_first and np.ndim(piece) > 1
        frames = _as_floats(values.T if is_turned else values, self._channel, self._NAME)
        samples = frames.mean(axis=1) if self._channel is None else np.ascontiguousarray(frames[:, self._channel])
        self._has_begun = True
        return self._resampler.resample_chunk(samples) if self._resampler else samples

    def rest(self) -> Samples:
        """What the resampler still holds."""
        nothing = np.zeros(0, np.float32)
        return self._resampler.resample_chunk(nothing, last=True) if self._resampler else nothing

    def _unpacked(self, data: bytes) -> NDArray[np.int16]:
        if not self._has_begun and data.startswith(_FILE_STARTS):
            raise InputError(f"{self._NAME}: starts with a file's header. Give bare 16-bit samples.")
        data = self._odd_byte + data
        self._odd_byte = data[len(data) // 2 * 2 :]
        return np.frombuffer(data, "<i2", len(data) // 2)


def _as_numpy(array: Any, name: str) -> NDArray[Any]:
    """With two dimensions, in their own order."""
    if not is_array(array):
        raise InputError(f"{name}: is of type {type(array).__name__}. Give a NumPy array or a tensor.")
    if hasattr(array, "detach"):  # a tensor, on any device. NumPy has no bfloat16.
        array = array.detach().cpu()
        array = (array.float() if array.is_floating_point() else array).numpy()
    values = np.asarray(array)
    if values.ndim not in (1, 2) or values.dtype.kind not in "fiu":
        raise InputError(
            f"{name}: is {values.dtype} of shape {values.shape}. Give real samples, with at most one more dimension "
            "for channels. Give several clips as a list."
        )
    return values[:, None] if values.ndim == 1 else values


def _has_channels_first(values: NDArray[Any]) -> bool:
    return values.shape[0] < values.shape[1]


def _as_floats(frames: NDArray[Any], channel: int | None, name: str) -> Samples:
    """`[frames, channels]`, on a scale of -1 to 1."""
    if frames.shape[1] > _MOST_CHANNELS:
        raise InputError(f"{name}: would have {frames.shape[1]} channels. Give samples, and several clips as a list.")
    check_channel(name, channel, frames.shape[1])
    if frames.dtype.kind == "f":
        if not np.isfinite(peak := _peak(frames)):
            raise InputError(f"{name}: has samples that are not finite numbers. Replace them.")
        if peak > _LOUDEST:
            raise InputError(
                f"{name}: reaches {peak:g}, and floating-point samples run from -1 to 1. "
                "Divide 16-bit values by 32768, or give them as int16."
            )
        return frames.astype(np.float32)
    if frames.itemsize == 8:  # no device makes these: they come from Python's integers
        if _peak(frames) > _FULL_16_BITS:
            raise InputError(f"{name}: is {frames.dtype}, which does not say how loud it is. Give it as int32.")
        return np.divide(frames, _FULL_16_BITS, dtype=np.float32)
    half = 2.0 ** (8 * frames.itemsize - 1)
    return np.asarray(frames.astype(np.float32) / half - (frames.dtype.kind == "u"), np.float32)


def _peak(values: NDArray[Any]) -> float:
    return max(float(values.max()), -float(values.min()))
