"""Shares pieces of work among PyTorch's cores. A core for each piece scales better than all cores on each in turn."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import torch
from threadpoolctl import ThreadpoolController

Piece = TypeVar("Piece")
Result = TypeVar("Result")

_MOST_WORKERS = 4  # more would wait for Python's lock, so further cores join in on each worker's piece


def worker_count() -> int:
    """The pieces that `side_by_side` works on at once. They share the cores evenly."""
    cores = torch.get_num_threads()
    return next(count for count in range(min(cores, _MOST_WORKERS), 0, -1) if cores % count == 0)


def side_by_side(work: Callable[[Piece], Result], pieces: Sequence[Piece]) -> list[Result]:
    """The results in order, without gradients, and under the caller's autocast."""
    cores, workers = torch.get_num_threads(), worker_count()
    autocast = torch.get_autocast_dtype("cpu"), torch.is_autocast_enabled("cpu")

    def do(piece: Piece) -> Result:
        with torch.no_grad(), torch.autocast("cpu", *autocast):
            return work(piece)

    if workers == 1 or len(pieces) < workers:
        return list(map(do, pieces))
    return list(_pool(workers, cores // workers, os.getpid()).map(do, pieces))


@cache  # each thread keeps kernels of its own, and a forked process has no threads
def _pool(workers: int, cores_each: int, process: int) -> ThreadPoolExecutor:
    openmp = ThreadpoolController().select(user_api="openmp")  # its search can deadlock with another thread's import

    def take_own_cores() -> None:
        torch.get_num_threads()  # a thread's first call would undo the limit
        openmp.limit(limits=cores_each)  # for this thread alone, unlike `torch.set_num_threads`

    return ThreadPoolExecutor(workers, "core", take_own_cores)
