"""Scales, rotates and rounds rows to 8 bits while each is in the processor's nearest cache.

As separate tensor operations, these steps take as long as the product that follows them. A row's result depends on
that row alone, to the last bit.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np


def _compiled(function: Callable[..., Any]) -> Any:
    try:
        return numba.njit(function, nogil=True, cache=True, error_model="numpy")
    except RuntimeError:  # there is no folder to keep the machine code in
        return numba.njit(function, nogil=True, error_model="numpy")


@_compiled
def round_rows(
    rows: np.ndarray, factors: np.ndarray, stages: int, in_pairs: bool, steps: np.ndarray, scales: np.ndarray
) -> None:
    """Fills uint8 `steps` `[N, C]`, in which 128 stands for 0, and `scales` `[N]`, from `rows * factors`.

    Each block of `2 ** stages` channels is multiplied by a Hadamard matrix of ones, and a row's blocks end up
    interleaved. With `in_pairs`, the sum of two neighbours fits into 8 bits too.
    """
    width = rows.shape[1]
    half, now, after = width // 2, np.empty(width, np.float32), np.empty(width, np.float32)
    for number in range(len(rows)):
        row, rounded = rows[number], steps[number]
        for place in range(width):
            now[place] = row[place] * factors[place]
        for _ in range(stages):
            sums, differences = after[:half], after[half:]
            for place in range(half):
                sums[place] = now[2 * place] + now[2 * place + 1]
                differences[place] = now[2 * place] - now[2 * place + 1]
            now, after = after, now
        most = _largest(now, width)
        if in_pairs:
            for place in range(half):
                after[place] = now[2 * place] + now[2 * place + 1]
            most = max(most, _largest(after, half))
        scales[number] = max(most, np.float32(1e-30)) / np.float32(127)
        inverse = np.float32(1) / scales[number]
        for place in range(width):
            rounded[place] = np.int32(now[place] * inverse + np.float32(128.5))


@_compiled
def _largest(values: np.ndarray, count: int) -> np.float32:
    """In size. Floats without their sign order as their bits do, and only integers are compared many at a time."""
    bits, most = values.view(np.int32), np.int32(0)
    for place in range(count):
        most = max(most, np.int32(bits[place] & 0x7FFFFFFF))
    return np.int32(most).view(np.float32)
