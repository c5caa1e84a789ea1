"""SpecAugment's time and frequency masks (Park et al. 2019)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from speech_da.models.row_random import RowRandom


@dataclass(frozen=True)
class SpecAugment:
    """Unlike torchaudio's, the masks fall within each clip's own length and come from its own seed."""

    frequency_masks: int = 2
    frequency_mask_bins: int = 20
    time_masks: int = 2
    time_mask_fraction: float = 0.08

    def __call__(self, features: Tensor, lengths: Tensor, random: RowRandom) -> Tensor:
        """Zero random bands of `[B, T, F]` features, whose mean is zero."""
        _, frames, bins = features.shape
        all_bins = torch.full_like(lengths, bins)
        bands = _spans(self.frequency_masks, self.frequency_mask_bins / bins, all_bins, bins, random)
        pauses = _spans(self.time_masks, self.time_mask_fraction, lengths, frames, random)
        return features.masked_fill(bands[:, None, :] | pauses[:, :, None], 0)


def _spans(count: int, fraction: float, extents: Tensor, size: int, random: RowRandom) -> Tensor:
    """`[B, size]`, true within `count` spans, each up to `fraction` of its row's extent."""
    widths = random.uniform(count) * fraction * extents[:, None]
    starts = random.uniform(count) * (extents[:, None] - widths)
    positions = torch.arange(size, device=extents.device)
    return ((positions >= starts[..., None]) & (positions < (starts + widths)[..., None])).any(dim=1)
