"""The DAuto paper's variant of DeepSpeech 2 (Amodei et al. 2015)."""

from torch import Tensor, nn
from torch.nn import functional as F

from speech_da.audio.clips import MAX_CLIP_SECONDS
from speech_da.batch import Batch, Encoded
from speech_da.kernels.bilstm import BiLSTM
from speech_da.models.accent_adapters import Router
from speech_da.models.row_random import RowRandom
from speech_da.models.spec_augment import SpecAugment
from speech_da.models.spectrogram import BINS, HOP, LogSpectrogram


class DeepSpeech2(nn.Module):
    """Log spectrogram, one strided convolution over time, then bidirectional LSTM layers.

    Each layer's output is normalised frame by frame, so a clip's output never depends on its batch.
    `layer_sizes` holds the width of each of `Encoded.layers`: the convolution, then each LSTM.
    """

    router: Router | None = None
    max_seconds: float = MAX_CLIP_SECONDS
    # Trained on tightly cut clips, it writes letters in a pause. It also normalises over all that it hears, and so
    # over several voices. A recording therefore reaches it without its pauses, a few seconds at a time.
    hears_phrases = True

    def __init__(
        self,
        conv_channels: int = 128,
        conv_width: int = 11,
        stride: int = 3,
        hidden_size: int = 96,
        layers: int = 3,
        residual: bool = True,
        dropout: float = 0.1,
        augment: SpecAugment | None = None,
    ) -> None:
        super().__init__()
        self.stride, self.conv_width = stride, conv_width
        self.residual, self.dropout, self.augment = residual, dropout, augment
        self.layer_sizes = (conv_channels, *[2 * hidden_size] * layers)
        self.reconstruction_size = stride * BINS
        self.front_end = LogSpectrogram()
        self.conv = nn.Conv1d(BINS, conv_channels, conv_width, stride)
        self.lstms = nn.ModuleList(BiLSTM(size, hidden_size) for size in self.layer_sizes[:-1])
        self.norms = nn.ModuleList(nn.LayerNorm(size) for size in self.layer_sizes)

    def blocks(self) -> list[nn.Module]:
        """From the bottom up."""
        return [nn.ModuleList(pair) for pair in zip([self.conv, *self.lstms], self.norms, strict=True)]

    def input_layers(self) -> list[nn.Module]:
        return [self.conv]

    def adapter_sites(self) -> list[nn.Module]:
        return list(self.norms)

    def output_frames(self, samples: int) -> int:
        return samples // HOP // self.stride + 1

    def forward(self, batch: Batch) -> Encoded:
        """`[B, samples]` at 16 kHz to hidden states `[B, T, 2 * hidden_size]`."""
        if self.router:
            self.router.voices = batch.voices
        features, lengths = self.front_end(batch.inputs, batch.lengths)
        random = RowRandom(batch) if self.training else None
        masked = self.augment(features, lengths, random) if random and self.augment else features
        padded = F.pad(masked.transpose(1, 2), (self.conv_width // 2, (self.conv_width - 1) // 2))
        layers = [F.relu(self.norms[0](self.conv(padded).transpose(1, 2)))]
        lengths = (lengths - 1) // self.stride + 1
        for depth, lstm in enumerate(self.lstms, start=1):
            hidden = self.norms[depth](lstm(self._drop(layers[-1], random), lengths))
            layers.append(hidden + layers[-1] if self.residual and depth > 1 else hidden)
        # The target is unmasked, so reconstruction also has to fill in what SpecAugment hid.
        stacked = F.pad(features, (0, 0, 0, -features.shape[1] % self.stride))
        target = stacked.reshape(len(lengths), -1, self.reconstruction_size)
        return Encoded(self._drop(layers[-1], random), lengths, target, layers)

    def _drop(self, hidden: Tensor, random: RowRandom | None) -> Tensor:
        return random.dropout(hidden, self.dropout) if random else hidden
