"""A transformers model as an encoder whose output for a clip never depends on its batch."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from torch.utils.checkpoint import checkpoint

from speech_da.batch import Batch, Encoded, Voice, length_mask
from speech_da.devices import batch_scale
from speech_da.models.accent_adapters import Router
from speech_da.models.row_random import RowRandom
from speech_da.models.spec_augment import SpecAugment
from speech_da.threads import side_by_side

_MAX_PADDING = 1.15  # the longest clip of a group over its shortest
_FRAME_SAMPLES = 320  # the limits below count frames of 20 ms, whatever the model's are
_GROUP_FRAMES = 1500  # this and the next grow with a card's memory
_RECOMPUTE_OVER_FRAMES = 2000  # a larger batch keeps one group's activations at a time


class PretrainedEncoder(nn.Module):
    """What every family shares. `backbone` is the transformers model less its output layer.

    The front end takes one clip at a time, since it may normalise over time. The blocks take groups of clips of
    similar length. `layer_sizes` holds the width of each of `Encoded.layers`, which is filled in training only: what
    was masked, then each block. All have the output's frame rate.

    A family sets the attributes below, and writes the methods that raise. With one clip, `front_end`, `project` and
    `transform` must be traceable, for ONNX: they may not branch on a length.
    """

    kinds: ClassVar[tuple[str, ...]] = ()  # transformers' model types
    output_layer = "lm_head"  # its name in the CTC model
    recipes: tuple[str, ...] = ()  # what `adapt` lays over its defaults
    adapters_alone = False  # whether the layer norms and the output layer stay frozen beside adapters
    padding_is_safe = True  # if not, the blocks take one clip at a time
    in_eight_bits = False  # so they do then: a batch changes a float's last digits, and rounding would magnify that
    keeps_no_state = True  # whether threads may run the blocks at once
    input_stride = 1  # the front end's frames for each of the output's
    max_seconds = 120.0  # wav2vec2's front end holds 20 MB for each second
    layer_sizes: tuple[int, ...]
    reconstruction_size: int
    router: Router | None = None
    augment: SpecAugment | None = None

    def __init__(self, backbone: Any, extractor: Any) -> None:
        """`extractor` is transformers' own, for its settings."""
        super().__init__()
        self.backbone = backbone.eval()
        self.window_samples = self.hop_samples = 1
        self.shortest = 1  # samples, beyond which `window_samples` may ask for more

    def front_end(self, waveform: Tensor) -> Tensor:
        """`[samples]` to `[T * input_stride, C]`, give or take a few frames."""
        raise NotImplementedError

    def transform(self, hidden: Tensor, samples: Tensor) -> Tensor:
        """The projected features of `G` clips, which had `samples` `[G]`, to `[G, T, H]`. The first is the longest."""
        raise NotImplementedError

    def blocks(self) -> list[Any]:
        """From the bottom up."""
        raise NotImplementedError

    def input_layers(self) -> list[nn.Module]:
        raise NotImplementedError

    def adapter_sites(self) -> list[nn.Module]:
        """Linear layers, which the blocks must call as modules."""
        raise NotImplementedError

    def project(self, features: Tensor) -> Tensor:
        """`[B, T, C]` to what is masked."""
        return features

    def masked(self, hidden: Tensor, lengths: Tensor, augment: SpecAugment, random: RowRandom) -> Tensor:
        return augment(hidden, lengths, random)

    def front_end_weights(self) -> list[nn.Parameter]:
        """Those that learn only under `adapt.front_end`."""
        return []

    def unused_weights(self) -> list[nn.Parameter]:
        """Those that transformers keeps and never calls. DDP would wait for their gradients."""
        return []

    def taps(self) -> list[tuple[nn.Module, int]]:
        """For each block, the module that gives its output, and its frames for each of the encoder's."""
        return [(block, 1) for block in self.blocks()]

    def tied_output(self) -> nn.Linear | None:
        """The output layer, if the backbone uses it too."""
        return None

    def take_shortcuts(self, training: bool) -> None:
        """Beside 8 bits, saves what else can be saved at less cost in accuracy than they have."""

    def shrink(self, width: int, stride: int) -> None:
        """Declares the next step in time, which makes a frame of `width` inputs, every `stride`."""
        self.window_samples += (width - 1) * self.hop_samples
        self.hop_samples *= stride

    def output_frames(self, samples: int) -> int:
        return max(0, samples - self.window_samples) // self.hop_samples + 1

    def train(self, mode: bool = True) -> Self:
        """transformers stays in eval mode: dropout would differ after a resume, and batch norms count padding."""
        self.training = mode
        return self

    def encode_features(self, features: Tensor, samples: Tensor) -> Tensor:
        """The front end's `[B, T, C]`, from clips of `samples` `[B]`, to `[B, T, H]`, in a way that can be traced."""
        return self.transform(self.project(features), self._long_enough(samples))

    def padded(self, waveform: Tensor) -> Tensor:
        """At least one frame's worth. `sym_max`, unlike `max`, leaves the length variable in an export."""
        missing: Any = torch.sym_max(0, max(self.shortest, self.window_samples) - waveform.shape[0])
        return F.pad(waveform, (0, missing))

    def forward(self, batch: Batch) -> Encoded:
        """`[B, samples]` at 16 kHz to hidden states `[B, T, H]`."""
        counts = batch.lengths.tolist()
        frames = list(map(self.output_frames, counts))
        lengths, longest = torch.tensor(frames, device=batch.inputs.device), max(frames)
        if batch.features is None:
            clips = [self.front_end(row[:count]) for row, count in zip(batch.inputs, counts, strict=True)]
            features, sizes = pad_sequence(clips, batch_first=True), list(map(len, clips))
        else:
            features, sizes = batch.features[:, :longest], frames
        hidden = self.project(features)
        if self.training and self.augment:
            hidden = self.masked(hidden, lengths.new_tensor(sizes), self.augment, RowRandom(batch))

        scale = self.hop_samples / _FRAME_SAMPLES / batch_scale(hidden.device)
        recompute = self.training and scale * sum(frames) > _RECOMPUTE_OVER_FRAMES
        most_frames = _GROUP_FRAMES * self.input_stride / scale * (self.padding_is_safe and not self.in_eight_bits)
        groups, samples = _groups(sizes, most_frames), self._long_enough(batch.lengths)

        def padded_states(rows: list[int]) -> list[Tensor]:
            inputs = (hidden[rows, : sizes[rows[0]]], samples[rows], batch.voices_of(rows))
            states = checkpoint(self._states, *inputs, use_reentrant=False) if recompute else self._states(*inputs)
            return [F.pad(state, (0, 0, 0, longest - state.shape[1])) for state in states]

        shares_cores = self.in_eight_bits and self.keeps_no_state and not (self.router or torch.is_grad_enabled())
        outputs = side_by_side(padded_states, groups) if shares_cores else list(map(padded_states, groups))
        order = torch.tensor([row for rows in groups for row in rows]).argsort()
        *layers, top = (torch.cat(states)[order] for states in zip(*outputs, strict=True))
        target = self._stacked(features.detach(), longest)
        # Frames differ in scale by orders of magnitude, and a few loud ones would be the whole loss.
        encoded = Encoded(top, lengths, F.layer_norm(target, target.shape[2:]) if self.training else None)
        encoded.layers = [self._stacked(hidden, longest), *layers]
        if (weights := self.front_end_weights()) and not any(weight.requires_grad for weight in weights):
            encoded.features = features
        return encoded

    def _long_enough(self, samples: Tensor) -> Tensor:
        return samples.clamp(min=max(self.shortest, self.window_samples))

    def _stacked(self, features: Tensor, frames: int) -> Tensor:
        """The front end's frames, side by side for each of the output's."""
        fitted = F.pad(features, (0, 0, 0, frames * self.input_stride - features.shape[1]))
        return fitted.reshape(len(features), frames, -1)

    def _states(self, hidden: Tensor, samples: Tensor, voices: Sequence[Voice]) -> list[Tensor]:
        """Each block's output if training, then the encoder's."""
        if self.router:
            self.router.voices = voices
        taps, states = self.taps() if self.training else [], list[Tensor]()

        def record(module: nn.Module, inputs: Any, output: Any) -> None:
            states.append(output[0] if isinstance(output, tuple) else output)

        with ExitStack() as hooks:
            for module, _ in taps:
                hooks.enter_context(module.register_forward_hook(record))
            top = self.transform(hidden, samples)
        return [*(state[:, ::stride] for state, (_, stride) in zip(states, taps, strict=True)), top]


def padding_mask(hidden: Tensor, lengths: Tensor) -> Tensor | None:
    """`[G, T]`, true on real frames, or None for a single clip, which has no padding."""
    clips = lengths.shape[0]  # `len` would fix an export's batch size
    return length_mask(lengths, hidden.shape[1]) if clips > 1 else None


def _groups(frames: Sequence[int], most_frames: float) -> list[list[int]]:
    """Row numbers in groups of similar length, each with its longest first."""
    groups: list[list[int]] = []
    for row in sorted(range(len(frames)), key=lambda row: -frames[row]):
        longest = frames[groups[-1][0]] if groups else 0
        if groups and longest <= _MAX_PADDING * frames[row] and longest * (len(groups[-1]) + 1) <= most_frames:
            groups[-1].append(row)
        else:
            groups.append([row])
    return groups
