"""Errors that the command line reports as one message, without a traceback."""

import difflib
import errno
import os
from collections.abc import Iterable, Sequence

_FULL_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)  # the last two are a user's and a process's share of it
_FULL_DEVICE = ("out of memory", "_ALLOC_FAILED", "_ALLOCATION_FAILED")  # the last two are cuBLAS's and cuDNN's words
_SMALLER_BATCHES = "lower data.batch_size and raise trainer.accumulate"
_LESS_MEMORY = {
    "train": f"{_SMALLER_BATCHES}, in a new --out",
    "compare": _SMALLER_BATCHES,
    "adapt": "lower adapt.batch_seconds or adapt.piece_seconds, or choose adapt.weights=adapters, in a new --out",
}


class InputError(ValueError):
    """A mistake that the user can fix. The message names the place, the cause and the remedy."""


class DivergedError(RuntimeError):
    """Training met a loss or gradient that is not finite."""


def missing_extra(feature: str, extra: str) -> InputError:
    return InputError(
        f'{feature} needs an extra that is not installed. In your clone of speech-da, run: pip install ".[{extra}]"'
    )


def bullet_list(items: Sequence[str], limit: int | None = 10) -> str:
    """One indented line for each of the first `limit` items, and a count of the rest."""
    lines = [f"\n  {item}" for item in items[:limit]]
    if limit is not None and len(items) > limit:
        lines.append(f"\n  and {len(items) - limit} more")
    return "".join(lines)


def raise_problems(problems: Sequence[str]) -> None:
    """Report all problems in one error, so that the user can mend them in one pass."""
    if len(problems) == 1:
        raise InputError(problems[0])
    if problems:
        raise InputError(f"{len(problems)} problems:{bullet_list(problems, limit=None)}")


def is_full_disk(error: BaseException | None) -> bool:
    """Libraries such as torch and safetensors raise errors of their own after the system's, or only quote it."""
    while error:
        if getattr(error, "errno", None) in _FULL_DISK or any(os.strerror(code) in str(error) for code in _FULL_DISK):
            return True
        error = error.__cause__ or error.__context__
    return False


def is_out_of_device_memory(error: BaseException) -> bool:
    """Only PyTorch's CUDA allocator has a class for it. The driver, the libraries and MPS just say so."""
    return isinstance(error, RuntimeError) and any(words in str(error) for words in _FULL_DEVICE)


def device_memory_advice(command: str) -> str:
    advice = "The GPU ran out of memory. Close other programs that use it, or pass another --device, such as cpu."
    return f"{advice} Or, with --set, {_LESS_MEMORY[command]}." if command in _LESS_MEMORY else advice


def nearest(name: str, choices: Iterable[str]) -> str:
    """The choice that is spelled most like `name`."""
    return max(choices, key=lambda choice: difflib.SequenceMatcher(None, name.lower(), choice.lower()).ratio())
