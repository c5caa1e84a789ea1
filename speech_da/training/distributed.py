"""Sums and gathers over ranks. In a single process they change nothing."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

T = TypeVar("T")


class GlobalMean(NamedTuple):
    """Any rank's `(total * scale).sum()` is its share of the mean over the global batch."""

    total: Tensor  # [groups], summed over ranks
    scale: Tensor  # [groups], 0 for a group with nothing in it

    @property
    def value(self) -> Tensor:
        return (self.total * self.scale).sum()


def global_means(pairs: Sequence[tuple[Tensor, Tensor]]) -> list[GlobalMean]:
    """Add up local (total, count) pairs in one collective call. Groups weigh equally in a mean."""
    parts = [part.detach().float().flatten() for pair in pairs for part in pair]
    joined = torch.cat(parts)
    if dist.is_initialized():
        dist.all_reduce(joined)
    summed = joined.split([len(part) for part in parts])
    return [
        GlobalMean(total, torch.where(count > 0, 1 / (count * (count > 0).sum()), 0))
        for total, count in zip(summed[::2], summed[1::2], strict=True)
    ]


def gather_objects(local: T) -> list[T]:
    if not dist.is_initialized():
        return [local]
    gathered: list[Any] = [None] * dist.get_world_size()
    dist.all_gather_object(gathered, local)
    return gathered
