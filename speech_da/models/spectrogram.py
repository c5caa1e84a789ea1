"""The front end: 161-bin log spectrograms, normalised clip by clip."""

import torch
import torchaudio
from torch import Tensor, nn

from speech_da.batch import length_mask

WINDOW = 320  # 20 ms
HOP = 160  # 10 ms
BINS = WINDOW // 2 + 1
FLOOR = 1e-3  # 30 dB under the clip's mean power: below it lie room noise and codec holes, not speech


class LogSpectrogram(nn.Module):
    """Log power, less each bin's mean (the microphone's colour), over the clip's standard deviation."""

    def __init__(self) -> None:
        super().__init__()
        # Zeros at the edges, so that a clip ends the same way alone and in a padded batch.
        self.power = torchaudio.transforms.Spectrogram(WINDOW, hop_length=HOP, power=None, pad_mode="constant")

    def forward(self, waveforms: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """`[B, samples]` to `[B, T, 161]` features, zero past their `[B]` lengths."""
        with torch.autocast(waveforms.device.type, enabled=False):
            spectrum = self.power(waveforms.float()).transpose(1, 2)
            power = spectrum.real.square() + spectrum.imag.square()
            lengths = lengths // HOP + 1
            valid = length_mask(lengths, power.shape[1])[..., None].float()

            def time_mean(values: Tensor) -> Tensor:
                return (values * valid).sum(dim=1, keepdim=True) / lengths[:, None, None]

            # log(power + floor), less a constant: in that form silence is 0, and not magnified rounding error.
            floor = FLOOR * time_mean(power.mean(dim=2, keepdim=True)) + 1e-12
            features = (power / floor + 1).log()  # log1p can be several times slower on a CPU
            features = (features - time_mean(features)) * valid
            variance = time_mean(features.square().mean(dim=2, keepdim=True))
            return features * (variance + 1e-5).rsqrt(), lengths
