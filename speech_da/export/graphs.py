"""Each recogniser as a front end for one clip and the layers above it, in a form that can be traced.

The encoders' own forward passes batch, mask and branch on lengths, all of which a trace would freeze.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.onnx.ops import symbolic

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
    padding_is_safe = False  # whether `forward` may take several clips

    def __init__(self, output: nn.Linear, large_layers: list[nn.Module], int8: bool) -> None:
        super().__init__()
        self.output, self.symbols, self.int8 = output, output.out_features, int8
        self.large_weights = LargeWeights(large_layers, int8)

    def front_end(self, samples: Tensor) -> Tensor:
        """`[samples]` at 16 kHz to `[T, C]`."""
        raise NotImplementedError

    def forward(self, features: Tensor, samples: Tensor) -> Tensor:
        """`[B, T, C]`, from clips of `samples` `[B]`, to log probabilities `[B, frames, symbols]`."""
        return self.output(self.encode(features, samples)).log_softmax(dim=-1)

    def encode(self, features: Tensor, samples: Tensor) -> Tensor:
        raise NotImplementedError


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
        self.padding_is_safe = encoder.padding_is_safe

    def front_end(self, samples: Tensor) -> Tensor:
        return self.encoder.front_end(samples)

    def encode(self, features: Tensor, samples: Tensor) -> Tensor:
        return self.encoder.encode_features(features, samples)


class _DeepSpeechGraph(Graph):
    fourier: Tensor  # [2 * BINS, 1, WINDOW]: windowed cosines, then sines, since a trace cannot hold complex numbers

    def __init__(self, encoder: DeepSpeech2, output: nn.Linear, voice: Voice, int8: bool) -> None:
        super().__init__(output, [], int8)
        self.window_samples, self.hop_samples = 0, HOP * encoder.stride
        self.conv, self.conv_width, self.residual = encoder.conv, encoder.conv_width, encoder.residual
        self.lstms = nn.ModuleList(_Bidirectional(lstm) for lstm in encoder.lstms)
        self.norms = nn.ModuleList(_AdaptedNorm(norm, adapter_matrices(norm, voice)) for norm in encoder.norms)
        angles = torch.outer(torch.arange(BINS), torch.arange(WINDOW)).double() * 2 * math.pi / WINDOW
        waves = torch.cat([angles.cos(), angles.sin()]).float()
        self.register_buffer("fourier", (waves * torch.hann_window(WINDOW))[:, None])

    def encode(self, features: Tensor, samples: Tensor) -> Tensor:
        padded = F.pad(features.transpose(1, 2), (self.conv_width // 2, (self.conv_width - 1) // 2))
        hidden = F.relu(self.norms[0](self.conv(padded).transpose(1, 2)))
        for depth, lstm in enumerate(self.lstms, start=1):
            above = self.norms[depth](lstm(hidden))
            hidden = above + hidden if self.residual and depth > 1 else above
        return hidden

    def front_end(self, samples: Tensor) -> Tensor:
        """`[samples]` to `[T, BINS]`, as `LogSpectrogram` has it."""
        parts = F.conv1d(samples[None, None], self.fourier, stride=HOP, padding=WINDOW // 2).square()
        power = parts[:, :BINS] + parts[:, BINS:]
        features = (power / (spectrogram.FLOOR * power.mean() + 1e-12) + 1).log()
        return _standardised(features - features.mean(dim=2, keepdim=True), epsilon=1e-5)[0].T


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


class _Bidirectional(nn.Module):
    """A `BiLSTM` on a clip without padding, as ONNX's own operator. PyTorch's would be traced step by step."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        directions = layer.left_to_right, layer.right_to_left
        self.size = layer.left_to_right.hidden_size

        def stacked(name: str) -> Tensor:
            """PyTorch orders the gates input, forget, cell, output, and ONNX input, output, forget, cell."""
            gates = torch.stack([getattr(lstm, name).detach() for lstm in directions]).unflatten(1, (4, -1))
            return gates[:, [0, 3, 1, 2]].flatten(1, 2)

        biases = torch.cat([stacked("bias_ih_l0"), stacked("bias_hh_l0")], dim=1)
        self.weights = nn.ParameterList([stacked("weight_ih_l0"), stacked("weight_hh_l0"), biases])

    def forward(self, hidden: Tensor) -> Tensor:
        """`[1, T, C]` to `[1, T, 2 * size]`."""
        inputs, shape = [hidden.transpose(0, 1), *self.weights], (hidden.shape[1], 2, 1, self.size)
        settings: dict[str, Any] = {"direction": "bidirectional", "hidden_size": self.size}
        return symbolic("LSTM", inputs, settings, dtype=hidden.dtype, shape=shape).flatten(1)[None]


def _standardised(centred: Tensor, epsilon: float) -> Tensor:
    return centred * (centred.square().mean() + epsilon).rsqrt()
