"""What the families that hear a mel spectrogram share."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from speech_da.models.eight_bit import linear_layers
from speech_da.models.pretrained import PretrainedEncoder
from speech_da.models.row_random import RowRandom
from speech_da.models.spec_augment import SpecAugment


class MelPower(nn.Module):
    """The power in each mel band. It is two products in float64, since a trace cannot hold complex numbers."""

    fourier: Tensor  # [window, 2 * bins]: cosines, then sines
    filters: Tensor  # [bins, bands]

    def __init__(self, window: Tensor, hop: int, filters: Any) -> None:
        """`window` is `[N]`, or `[N, N]` for any linear map that a frame is multiplied by."""
        super().__init__()
        filters = torch.as_tensor(filters).double()
        angles = torch.outer(torch.arange(len(window)), torch.arange(len(filters))).double()
        angles *= math.pi / (len(filters) - 1)
        weighting = (window.diag() if window.dim() == 1 else window).double()
        self.register_buffer("fourier", weighting @ torch.cat([angles.cos(), angles.sin()], dim=1), persistent=False)
        self.register_buffer("filters", filters, persistent=False)
        self.width, self.hop, self.bands = len(window), hop, filters.shape[1]

    def forward(self, waveform: Tensor, frames: int) -> Tensor:
        """`[samples]` to `[frames, bands]`. The first frame starts at the first sample."""
        home, waveform = waveform.device, waveform.to(self.fourier.device)
        starts = torch.arange(frames, device=waveform.device)[:, None] * self.hop
        parts = waveform[starts + torch.arange(self.width, device=waveform.device)].double() @ self.fourier
        power, bins = parts * parts, len(self.filters)
        return ((power[:, :bins] + power[:, bins:]) @ self.filters).float().to(home)

    def _apply(self, fn: Any, recurse: bool = True) -> Any:
        """MPS has no float64, so the products stay on the CPU when the model moves there."""
        return self if fn(torch.empty(0)).is_mps else super()._apply(fn, recurse)


class MelEncoder(PretrainedEncoder):
    """A conformer over mel bands. A frame of its front end may hold several copies of the bands."""

    recipes = ("conformer",)
    adapters_alone = True
    mel: MelPower

    def set_sizes(self, frame_size: int, width: int) -> None:
        self.reconstruction_size = frame_size * self.input_stride
        self.layer_sizes = (self.reconstruction_size, *[width] * len(self.blocks()))

    def blocks(self) -> list[Any]:
        return list(self.backbone.layers)

    def adapter_sites(self) -> list[nn.Module]:
        return conformer_sites(self.blocks())

    def eight_bit_layers(self) -> list[nn.Module]:
        return linear_layers(self.blocks())

    def masked(self, hidden: Tensor, lengths: Tensor, augment: SpecAugment, random: RowRandom) -> Tensor:
        """A band is hidden in every copy."""
        kept = augment(torch.ones_like(hidden[..., : self.mel.bands]), lengths, random)
        return hidden * kept.repeat(1, 1, hidden.shape[2] // self.mel.bands)


def conformer_sites(blocks: Sequence[Any]) -> list[nn.Module]:
    """Both feed-forward modules, and attention's value and output."""
    return [
        site
        for block in blocks
        for half in (block.feed_forward1, block.feed_forward2)
        for site in (half.linear1, half.linear2)
    ] + [site for block in blocks for site in (block.self_attn.v_proj, block.self_attn.o_proj)]


def centred(features: Tensor) -> tuple[Tensor, Tensor]:
    """`[T, bands]` less each band's mean, and each band's unbiased variance."""
    features = features - features.mean(dim=0)
    return features, (features * features).sum(dim=0) / (features.shape[0] - 1)
