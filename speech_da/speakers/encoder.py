"""Voice prints, from Resemble AI's GE2E encoder (Wan et al. 2018; Apache 2.0). Only its weights are used."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

import numpy as np
import pooch
import torch
import torchaudio
from numpy.typing import NDArray
from torch import Tensor, nn

from speech_da.audio.clips import SAMPLE_RATE, Samples
from speech_da.data_prep.clips import Archive
from speech_da.data_prep.download import fetch
from speech_da.errors import InputError
from speech_da.speakers.known import ENCODER, SIZE

Prints = NDArray[np.float32]  # `[clips, SIZE]`, each of length 1

_FILE = "resemblyzer/pretrained.pt"
_WEIGHTS = Archive(
    f"https://raw.githubusercontent.com/resemble-ai/Resemblyzer/15d828edebe06bc72b9cabc8ef8ca5ab2cb457ce/{_FILE}",
    "sha256:39373b86598fa3da9fcddee6142382efe09777e8d37dc9c0561f41f0070f134e",
)
_BANDS, _WINDOW, _HOP = 40, 400, 160
_FRAMES, _LEVEL = 160, 10 ** (-30 / 20)  # it was trained on 1.6 s at a time, at this level


class VoiceEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm, self.linear = nn.LSTM(_BANDS, SIZE, 3, batch_first=True), nn.Linear(SIZE, SIZE)
        weights = torch.load(_weights_file(), "cpu", weights_only=True)["model_state"]
        self.load_state_dict({name: weights[name] for name in self.state_dict()})
        self.mel = torchaudio.transforms.MelSpectrogram(
            SAMPLE_RATE, _WINDOW, hop_length=_HOP, n_mels=_BANDS, pad_mode="constant", norm="slaney", mel_scale="slaney"
        )

    @torch.inference_mode()
    @torch.autocast("cpu", enabled=False)  # a run listens in its own precision
    def prints(self, clips: Sequence[Samples]) -> Prints:
        """Each is the mean over windows that cover its clip."""
        windows = [self._windows(clip) for clip in clips]
        every = [window for own in windows for window in own]
        hidden, _ = self.lstm(nn.utils.rnn.pad_sequence(every, batch_first=True))  # [windows, frames, SIZE]
        last = hidden[range(len(every)), [len(window) - 1 for window in every]]
        each = nn.functional.normalize(self.linear(last).relu())
        sums = torch.stack([own.sum(dim=0) for own in each.split(list(map(len, windows)))])
        return nn.functional.normalize(sums).numpy()

    def _windows(self, clip: Samples) -> list[Tensor]:
        """Each `[frames, bands]`."""
        samples = torch.from_numpy(np.pad(clip, (0, max(0, _WINDOW - len(clip)))).astype(np.float32))
        power = self.mel(samples * _LEVEL / samples.square().mean().sqrt().clamp(min=1e-6)).T
        starts = np.linspace(0, max(0, len(power) - _FRAMES), -(-len(power) // _FRAMES)).astype(int)
        return [power[start : start + _FRAMES] for start in starts]


voice_encoder = cache(VoiceEncoder)


def _weights_file() -> Path:
    """An installed copy needs no network. The package is not required, since its dependencies need a compiler."""
    with suppress(metadata.PackageNotFoundError):
        return Path(str(metadata.distribution("resemblyzer").locate_file(_FILE)))
    if not (path := Path(pooch.os_cache("speech-da"), f"{ENCODER}.pt")).exists():
        try:
            fetch(_WEIGHTS, path)
        except InputError as error:
            raise InputError(f"{error} `pip install --no-deps resemblyzer` also brings this voice model.") from None
    return path
