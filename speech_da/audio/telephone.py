"""What a telephone line does to speech, and whether audio has been through one."""

from collections.abc import Iterable
from functools import cache

import numpy as np
import scipy  # which imports its parts only as they are used
import soxr

from speech_da.audio.clips import SAMPLE_RATE, Samples

RATE = 8000
_MU, _LEVELS = 255, 127
_EMPTY_BAND_HERTZ = 4400  # clear of a resampler's transition band
_EMPTY_BAND_POWER = 1e-5  # of the whole; wideband speech has about a hundred times as much there


def band_limited(samples: Samples) -> Samples:
    """`[samples]` as they would be from an 8 kHz file."""
    return _widened(soxr.resample(samples, SAMPLE_RATE, RATE), len(samples))


def through_telephone(samples: Samples) -> Samples:
    """`[samples]` from 300 Hz to 4 kHz, in mu-law's eight bits."""
    narrow = scipy.signal.sosfilt(_high_pass(), soxr.resample(np.pad(samples, (0, 2)), SAMPLE_RATE, RATE))
    return _widened(mu_law(narrow).astype(np.float32), len(samples))


def mu_law(samples: np.ndarray) -> np.ndarray:
    """Compressed, rounded to eight bits and expanded again."""
    levels = np.round(_LEVELS * np.log1p(_MU * np.abs(samples).clip(max=1)) / np.log1p(_MU))
    return np.sign(samples) * np.expm1(levels / _LEVELS * np.log1p(_MU)) / _MU


def is_narrowband(clips: Iterable[Samples]) -> bool:
    """Whether most have nothing over 4 kHz. A file's rate cannot tell, since calls are often stored upsampled."""
    empty = []
    for samples in clips:
        hertz, power = scipy.signal.welch(np.pad(samples, (0, 512)), SAMPLE_RATE, nperseg=512)
        empty.append(power[hertz > _EMPTY_BAND_HERTZ].sum() < _EMPTY_BAND_POWER * power.sum())
    return 2 * sum(empty) > len(empty)


@cache
def _high_pass() -> np.ndarray:
    return scipy.signal.butter(4, 300, "highpass", fs=RATE, output="sos")


def _widened(narrow: Samples, length: int) -> Samples:
    return soxr.resample(np.pad(narrow, (0, 1)), RATE, SAMPLE_RATE)[:length]
