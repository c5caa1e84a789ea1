"""Sums, gathers and shares work over ranks. In a single process they change nothing."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import torch
import torch.distributed as dist
from lightning_fabric import Fabric
from torch import Tensor

from speech_da.errors import InputError

T = TypeVar("T")
R = TypeVar("R")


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


def start_ranks(hardware: dict[str, Any]) -> None:
    """Lets the ranks meet before a Trainer exists, which then finds them running. It takes `trainer_hardware`."""
    if hardware["strategy"] == "ddp" and not dist.is_initialized():
        Fabric(**{key: value for key, value in hardware.items() if key != "precision"}).launch()


def rank_count() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def shared_out(items: Sequence[T], work: Callable[[Sequence[T]], Sequence[R]]) -> list[R]:
    """Every rank does its share, and gets all the results in order. One rank's `InputError` is raised on all."""
    rank, ranks = dist.get_rank() if dist.is_initialized() else 0, rank_count()
    try:
        outcome = (work(share) if (share := items[rank::ranks]) else [], "")
    except InputError as error:
        outcome = ([], str(error))
    shares, errors = zip(*gather_objects(outcome), strict=True)
    if any(errors):
        raise InputError(next(filter(None, errors)))
    return [shares[n % ranks][n // ranks] for n in range(len(items))]


def from_first_rank(work: Callable[[], T]) -> T:
    return shared_out([work], lambda _: [work()])[0]
