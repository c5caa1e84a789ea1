"""Runs each cell in a process of its own, so that a crash, or running out of memory, costs only that cell."""

import logging
import multiprocessing
import os
import sys
from collections.abc import Iterator, Sequence
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any, NamedTuple

import torch
from filelock import FileLock
from threadpoolctl import threadpool_limits

from speech_da.comparison import pooling
from speech_da.comparison.cell import run_cell
from speech_da.comparison.plan import Cell
from speech_da.comparison.trials import RESULT
from speech_da.errors import DivergedError, InputError, device_memory_advice, is_out_of_device_memory
from speech_da.training.hardware import quieten_lightning
from speech_da.training.task import Task

LOG = "log.txt"
_ERROR, _WARNINGS = "error.txt", ".warnings"


class Slot(NamedTuple):
    """What one worker may use."""

    threads: int
    card: str | None  # as CUDA_VISIBLE_DEVICES
    device: str


def slots(device: str, devices: int | None, cells: int) -> list[Slot]:
    """By default one for each GPU, or for each core: small models use cores best one at a time."""
    place, cores = torch.device(device), torch.get_num_threads()
    available = torch.cuda.device_count() if device == "cuda" else cores if place.type == "cpu" else 1
    count, first = min(cells, devices or available), place.index or 0
    gpus = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(first + count)))).split(",")
    return [
        Slot(max(1, cores // count), gpus[first + n] if place.type == "cuda" else None, place.type)
        for n in range(count)
    ]


def run_cells(
    cells: Sequence[Cell], task: Task, folder: Path, free: list[Slot], group: str | None
) -> Iterator[tuple[Cell, str | None]]:
    """Each cell as it ends, with its error if it failed. They log to W&B if they have a `group` there."""
    # A fork server imports torch once for all cells, and has never touched CUDA or started a thread pool.
    can_fork = sys.platform != "win32" and all(slot.device != "mps" for slot in free)  # Metal fails after a fork
    context: Any = multiprocessing.get_context("forkserver" if can_fork else "spawn")
    context.set_forkserver_preload([__name__])
    waiting = list(reversed(cells))
    running: dict[Any, tuple[Any, Cell, Slot]] = {}
    try:
        while waiting or running:
            while waiting and free:
                cell, slot = waiting.pop(), free.pop()
                process = context.Process(target=_work, args=(cell, task, folder / cell.name, slot, group))
                process.start()
                running[process.sentinel] = (process, cell, slot)
            for sentinel in wait(list(running)):
                process, cell, slot = running.pop(sentinel)
                process.join()
                free.append(slot)
                yield cell, _error(folder / cell.name, process.exitcode)
    finally:
        for process, *_ in running.values():
            process.kill()
            process.join()


def warnings_of(folder: Path) -> list[str]:
    path = folder / _WARNINGS
    return path.read_text("utf-8").split("\0")[:-1] if path.exists() else []


def _work(cell: Cell, task: Any, folder: Path, slot: Slot, group: str | None) -> None:
    os.environ.update({k: v for k, v in (("CUDA_VISIBLE_DEVICES", slot.card), ("WANDB_RUN_GROUP", group)) if v})
    torch.set_num_threads(slot.threads)
    folder.mkdir(parents=True, exist_ok=True)
    # The lock waits for a worker that outlived a killed comparison.
    with FileLock(folder / ".lock"), (folder / LOG).open("a") as log, threadpool_limits(slot.threads):
        for stream in (1, 2):
            os.dup2(log.fileno(), stream)
        (warnings := logging.FileHandler(folder / _WARNINGS, encoding="utf-8", delay=True)).setLevel(logging.WARNING)
        warnings.terminator = "\0"  # a warning may have several lines
        logging.getLogger("speech_da").addHandler(warnings)
        logging.basicConfig(format="%(message)s", level=logging.INFO)
        quieten_lightning()
        (folder / _ERROR).unlink(missing_ok=True)
        try:
            if not (folder / RESULT).exists():
                (pooling.run_cell if cell.recipe.pools else run_cell)(cell, task, folder, bool(group), slot.device)
        except Exception as error:
            kind = "" if isinstance(error, InputError | DivergedError) else f"{type(error).__name__}: "
            message = device_memory_advice("compare") if is_out_of_device_memory(error) else f"{kind}{error}"
            (folder / _ERROR).write_text(message, "utf-8", "backslashreplace")
            raise


def _error(folder: Path, status: int) -> str | None:
    if (folder / RESULT).exists():
        return None
    if (folder / _ERROR).exists():
        return (folder / _ERROR).read_text("utf-8")
    return f"Its process ended with status {status}. If memory ran out, pass fewer --devices."
