"""Random numbers that belong to a row and not to its batch."""

import numpy as np
import torch
from torch import Tensor

from speech_da.batch import Batch


class RowRandom:
    """Draws from each row's own seed, so masks and dropout are the same on one device or many.

    A batch without seeds takes them from torch's global generator.
    """

    def __init__(self, batch: Batch) -> None:
        seeds = batch.seeds or torch.randint(2**62, (len(batch.lengths),)).tolist()
        self._generators = [np.random.default_rng(seed) for seed in seeds]
        self._device = batch.inputs.device

    def uniform(self, count: int) -> Tensor:
        """`[B, count]` values in [0, 1)."""
        values = np.stack([generator.random(count, dtype=np.float32) for generator in self._generators])
        return torch.from_numpy(values).to(self._device)

    def normal(self, count: int) -> Tensor:
        """`[B, count]` standard normal values."""
        values = np.stack([generator.standard_normal(count, dtype=np.float32) for generator in self._generators])
        return torch.from_numpy(values).to(self._device)

    def dropout(self, values: Tensor, rate: float) -> Tensor:
        """Drops the same units of `[B, T, H]` on every frame of a row (Gal and Ghahramani 2016)."""
        if rate == 0:
            return values
        keep = (self.uniform(values.shape[2]) >= rate) / (1 - rate)
        return values * keep[:, None, :].to(values.dtype)
