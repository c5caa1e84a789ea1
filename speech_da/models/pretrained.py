"""wav2vec2, HuBERT and WavLM as encoders whose output for a clip never depends on its batch."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint

from speech_da.batch import Batch, Encoded, Voice, length_mask
from speech_da.models.accent_adapters import Router
from speech_da.models.row_random import RowRandom
from speech_da.models.spec_augment import SpecAugment

_MAX_PADDING = 1.15  # the longest clip of a group over its shortest
_GROUP_FRAMES = 1500  # 30 s
_RECOMPUTE_OVER_FRAMES = 2000  # on a CPU, a larger batch keeps one group's activations at a time


class PretrainedEncoder(nn.Module):
    """Wraps a transformers model of the wav2vec2 family, less its output layer.

    The convolutional front end takes one clip at a time, since it may normalise over time. The transformer
    takes groups of clips of similar length. `layer_sizes` holds the width of each of `Encoded.layers`, which
    is filled in training only: the projected features, then each transformer layer.
    """

    max_seconds = 120.0  # the front end holds 20 MB for each second
    router: Router | None = None

    def __init__(self, backbone: Any, normalise: bool = True, augment: SpecAugment | None = None) -> None:
        super().__init__()
        self.backbone, self.normalise, self.augment = backbone.eval(), normalise, augment
        config = backbone.config
        self.layer_sizes = (config.hidden_size,) * (config.num_hidden_layers + 1)
        self.reconstruction_size = config.conv_dim[-1]
        self._convolutions = tuple(zip(config.conv_kernel, config.conv_stride, strict=True))
        self._shortest = 1
        for width, stride in reversed(self._convolutions):
            self._shortest = (self._shortest - 1) * stride + width
        # Some HuBERTs put a batch norm before the positional convolution, which turns padding into signal.
        self._group_frames = 0 if getattr(config, "conv_pos_batch_norm", False) else _GROUP_FRAMES

    def train(self, mode: bool = True) -> Self:
        """transformers' dropout stays off: it is slow on CPUs, and its draws would differ after a resume."""
        self.training = mode
        return self

    def blocks(self) -> list[nn.Module]:
        """From the bottom up."""
        return list(self.backbone.encoder.layers)

    def input_layers(self) -> list[nn.Module]:
        return [self.backbone.feature_extractor, self.backbone.feature_projection]

    def adapter_sites(self) -> list[nn.Module]:
        """The feed-forward layers; WavLM reads its attention weights without calling their modules."""
        feed_forwards = [layer.feed_forward for layer in self.backbone.encoder.layers]
        return [linear for block in feed_forwards for linear in (block.intermediate_dense, block.output_dense)]

    def output_frames(self, samples: int) -> int:
        frames = max(samples, self._shortest)
        for width, stride in self._convolutions:
            frames = (frames - width) // stride + 1
        return frames

    def forward(self, batch: Batch) -> Encoded:
        """`[B, samples]` at 16 kHz to hidden states `[B, T, H]`."""
        frames = [self.output_frames(samples) for samples in batch.lengths.tolist()]
        lengths = torch.tensor(frames, device=batch.inputs.device)
        if batch.features is None:
            clips = [self._front_end(row[:length]) for row, length in zip(batch.inputs, batch.lengths, strict=True)]
            features = pad_sequence(clips, batch_first=True)
        else:
            features = batch.features[:, : max(frames)]
        projected = self.backbone.feature_projection(features)
        hidden = projected[0] if isinstance(projected, tuple) else projected
        if self.training and self.augment:
            hidden = self.augment(hidden, lengths, RowRandom(batch))

        recompute = self.training and hidden.device.type == "cpu" and sum(frames) > _RECOMPUTE_OVER_FRAMES
        groups, outputs = _groups(frames, self._group_frames), []
        for rows in groups:
            inputs = (hidden[rows, : frames[rows[0]]], lengths[rows], batch.voices_of(rows))
            states = (
                checkpoint(self._transform, *inputs, use_reentrant=False) if recompute else self._transform(*inputs)
            )
            outputs.append([F.pad(state, (0, 0, 0, max(frames) - frames[rows[0]])) for state in states])
        order = torch.tensor([row for rows in groups for row in rows]).argsort()
        *layers, top = (torch.cat(states)[order] for states in zip(*outputs, strict=True))
        # Frames differ in scale by orders of magnitude, and a few loud ones would be the whole loss.
        target = F.layer_norm(features.detach(), features.shape[2:]) if self.training else None
        frozen = not any(weight.requires_grad for weight in self.backbone.feature_extractor.parameters())
        return Encoded(top, lengths, target, [hidden, *layers], features=features if frozen else None)

    def _front_end(self, waveform: Tensor) -> Tensor:
        """`[samples]` to `[T, C]`."""
        if self.normalise:
            waveform = (waveform - waveform.mean()) * (waveform.var(correction=0) + 1e-7).rsqrt()
        waveform = F.pad(waveform, (0, max(0, self._shortest - len(waveform))))
        return self.backbone.feature_extractor(waveform[None])[0].T

    def _transform(self, hidden: Tensor, lengths: Tensor, voices: Sequence[Voice]) -> list[Tensor]:
        """`[G, T, H]` to each layer's output if training, then the encoder's."""
        if self.router:
            self.router.voices = voices
        states: list[Tensor] = []

        def record(module: nn.Module, inputs: Any, output: Any) -> None:
            states.append(output[0] if isinstance(output, tuple) else output)

        mask = length_mask(lengths, hidden.shape[1]) if len(lengths) > 1 else None
        with ExitStack() as hooks:
            for block in self.blocks() if self.training else ():
                hooks.enter_context(block.register_forward_hook(record))
            top = self.backbone.encoder(hidden.clone(), attention_mask=mask)[0]  # it zeroes padding in place
        return [*states, top]


def _groups(frames: Sequence[int], most_frames: int) -> list[list[int]]:
    """Row numbers in groups of similar length, each with its longest first."""
    groups: list[list[int]] = []
    for row in sorted(range(len(frames)), key=lambda row: -frames[row]):
        longest = frames[groups[-1][0]] if groups else 0
        if groups and longest <= _MAX_PADDING * frames[row] and longest * (len(groups[-1]) + 1) <= most_frames:
            groups[-1].append(row)
        else:
            groups.append([row])
    return groups
