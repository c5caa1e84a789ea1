"""Each recogniser as a plain module from one clip to its log probabilities, in a form that can be traced.

The encoders' own forward passes batch, mask and branch on lengths, all of which a trace would freeze.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from speech_da.batch import Voice
from speech_da.export.large_weights import LargeWeights
from speech_da.models import spectrogram
from speech_da.models.build import Network
from speech_da.models.deepspeech import DeepSpeech2
from speech_da.models.finetuning import adapter_matrices, merged_weights
from speech_da.models.pretrained import PretrainedEncoder
from speech_da.models.spectrogram import BINS, HOP, WINDOW


class Graph(nn.Module):
    """`n` samples give `max(0, n - window_samples) // hop_samples + 1` frames."""

    window_samples: int
    hop_samples: int

    def __init__(self, output: nn.Linear, large_layers: list[nn.Module], int8: bool) -> None:
        super().__init__()
        self.output, self.symbols, self.int8 = output, output.out_features, int8
        self.large_weights = LargeWeights(large_layers, int8)

    def forward(self, samples: Tensor) -> Tensor:
        """`[samples]` at 16 kHz to `[T, symbols]`."""
        return self.log_probs(self.encode(samples)[0])

    def encode(self, samples: Tensor) -> Tensor:
        """`[samples]` to `[1, T, H]`."""
        raise NotImplementedError

    def log_probs(self, hidden: Tensor) -> Tensor:
        return self.output(hidden).log_softmax(dim=-1)

    def alone(self, samples: Tensor) -> Tensor:
        """The part of a batch's work that padding would change: one clip's `[samples]` to `[T, C]`."""
        return self.encode(samples)[0]

    def together(self, joined: Tensor, counts: Tensor, samples: Tensor) -> tuple[Tensor, Tensor]:
        """The rest, from `B` outputs of `alone` laid end to end, to `[B, T, symbols]` and each clip's frames `[B]`."""
        steps = torch.arange(counts.max())  # type: ignore[call-overload]
        rows = ((counts.cumsum(dim=0) - counts)[:, None] + steps) * (is_real := steps < counts[:, None])
        hidden = self.encode_batch(joined[rows] * is_real[..., None], samples)
        return self.log_probs(hidden), (samples - self.window_samples).clamp(min=0) // self.hop_samples + 1

    def encode_batch(self, padded: Tensor, samples: Tensor) -> Tensor:
        """`[B, T, C]`, from clips of `samples` `[B]`, to `[B, T, H]`."""
        return padded


def graph_of(network: Network, voice: Voice, int8: bool) -> Graph:
    """With the adapters of `voice` alone, and for tracing only. It leaves `network` as it is."""
    encoder, output = network.encoder, network.head.output
    if isinstance(encoder, DeepSpeech2):
        return _DeepSpeechGraph(encoder, output, voice, int8).eval()
    from speech_da.models import huggingface

    assert network.about.pretrained
    merged = huggingface.empty_encoder(network.about.pretrained)
    merged.backbone.load_state_dict(merged_weights(encoder, voice), assign=True)
    return _PretrainedGraph(merged, merged.tied_output() or output, int8).eval()


class _PretrainedGraph(Graph):
    def __init__(self, encoder: PretrainedEncoder, output: nn.Linear, int8: bool) -> None:
        super().__init__(output, getattr(encoder, "eight_bit_layers", list)(), int8)
        self.encoder, self.window_samples, self.hop_samples = encoder, encoder.window_samples, encoder.hop_samples

    def encode(self, samples: Tensor) -> Tensor:
        return self.encoder.encode_clip(samples)

    def alone(self, samples: Tensor) -> Tensor:
        return self.encoder.front_end(samples) if self.encoder.padding_is_safe else super().alone(samples)

    def encode_batch(self, padded: Tensor, samples: Tensor) -> Tensor:
        if not (encoder := self.encoder).padding_is_safe:
            return padded
        return encoder.transform(encoder.project(padded), samples.clamp(min=max(encoder.shortest, self.window_samples)))


class _DeepSpeechGraph(Graph):
    fourier: Tensor  # [2 * BINS, 1, WINDOW]: windowed cosines, then sines, since a trace cannot hold complex numbers

    def __init__(self, encoder: DeepSpeech2, output: nn.Linear, voice: Voice, int8: bool) -> None:
        super().__init__(output, [], int8)
        self.window_samples, self.hop_samples = 0, HOP * encoder.stride
        self.conv, self.conv_width, self.residual = encoder.conv, encoder.conv_width, encoder.residual
        self.lstms = nn.ModuleList(_bidirectional(lstm) for lstm in encoder.lstms)
        self.norms = nn.ModuleList(_AdaptedNorm(norm, adapter_matrices(norm, voice)) for norm in encoder.norms)
        angles = torch.outer(torch.arange(BINS), torch.arange(WINDOW)).double() * 2 * math.pi / WINDOW
        waves = torch.cat([angles.cos(), angles.sin()]).float()
        self.register_buffer("fourier", (waves * torch.hann_window(WINDOW))[:, None])

    def encode(self, samples: Tensor) -> Tensor:
        padded = F.pad(self._spectrogram(samples), (self.conv_width // 2, (self.conv_width - 1) // 2))
        hidden = F.relu(self.norms[0](self.conv(padded).transpose(1, 2)))
        for depth, lstm in enumerate(self.lstms, start=1):
            above = self.norms[depth](lstm(hidden)[0])
            hidden = above + hidden if self.residual and depth > 1 else above
        return hidden

    def _spectrogram(self, samples: Tensor) -> Tensor:
        """`[samples]` to `[1, BINS, T]`, as `LogSpectrogram` has it."""
        parts = F.conv1d(samples[None, None], self.fourier, stride=HOP, padding=WINDOW // 2).square()
        power = parts[:, :BINS] + parts[:, BINS:]
        features = (power / (spectrogram.FLOOR * power.mean() + 1e-12) + 1).log()
        return _standardised(features - features.mean(dim=2, keepdim=True), epsilon=1e-5)


class _AdaptedNorm(nn.Module):
    """An adapter beside a normalisation cannot be merged into it."""

    def __init__(self, norm: Any, adapters: Sequence[tuple[Tensor, Tensor]]) -> None:
        super().__init__()
        self.weight, self.bias, self.epsilon, self.adapters = norm.weight, norm.bias, norm.eps, adapters
        self.shape = norm.normalized_shape

    def forward(self, inputs: Tensor) -> Tensor:
        output = F.layer_norm(inputs, self.shape, self.weight, self.bias, self.epsilon)
        for down, up in self.adapters:
            output = output + inputs @ down @ up
        return output


def _bidirectional(layer: Any) -> nn.LSTM:
    """From a `BiLSTM`, which it equals on a clip without padding."""
    forwards, backwards = layer.left_to_right, layer.right_to_left
    lstm = nn.LSTM(forwards.input_size, forwards.hidden_size, batch_first=True, bidirectional=True)
    reverse = {f"{name}_reverse": weight for name, weight in backwards.state_dict().items()}
    lstm.load_state_dict(forwards.state_dict() | reverse)
    return lstm


def _standardised(centred: Tensor, epsilon: float) -> Tensor:
    return centred * (centred.square().mean() + epsilon).rsqrt()
