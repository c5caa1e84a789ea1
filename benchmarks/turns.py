"""Times several sides in turns of a few seconds, so that a busy machine slows them alike.

On one CPU thread (OMP_NUM_THREADS=1) the time is processor time, and otherwise it is wall time. To run an x86 processor
as one with AVX2 alone, set ATEN_CPU_CAPABILITY=avx2 ONEDNN_MAX_CPU_ISA=AVX2 MKL_ENABLE_INSTRUCTIONS=AVX2. onnxruntime
heeds none of these, so compare with it only without them.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from speech_da.devices import choose_device

DEVICE, THREADS = choose_device().type, torch.get_num_threads()
clock = time.process_time if (DEVICE, THREADS) == ("cpu", 1) else time.perf_counter


def in_turns(sides: Mapping[str, Callable], turns: Sequence[Any], warm_up: Any) -> tuple[dict, dict]:
    """Each side's time and speedup over the first side, and what it returned at each turn."""
    taken, outputs = dict.fromkeys(sides, 0.0), {name: [] for name in sides}
    for work in sides.values():
        work(warm_up)
    for turn in turns:
        for name, work in sides.items():
            start = clock()
            outputs[name].append(work(turn))
            taken[name] += clock() - start
    return {name: {"seconds": own, "speedup": taken[next(iter(sides))] / own} for name, own in taken.items()}, outputs
