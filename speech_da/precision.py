"""Where reduced precision pays."""

import os
from collections.abc import Set as AbstractSet

import torch
from torch import Tensor, nn

_LARGE_WEIGHTS = 50e6


def is_large(model: nn.Module) -> bool:
    """A smaller model spends its time elsewhere than in its products, and rounding costs it more."""
    return sum(weight.numel() for weight in model.parameters()) > _LARGE_WEIGHTS


def is_held_to_avx2() -> bool:
    """oneDNN then ignores what else the processor has."""
    return os.environ.get("ONEDNN_MAX_CPU_ISA", "").upper() == "AVX2"


def has_fast_bfloat16(device_type: str) -> bool:
    """Emulated bfloat16 is slower than float32."""
    if device_type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device_type == "cpu" and torch.cpu._is_avx512_bf16_supported() and not is_held_to_avx2()


def has_fast_eight_bit(device_type: str) -> bool:
    """oneDNN's 8-bit kernels are for x86 processors, from AVX2 on."""
    is_x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return device_type == "cpu" and is_x86 and torch.backends.mkldnn.is_available()


def widen(model: nn.Module, but: AbstractSet[Tensor] = frozenset()) -> None:
    """Turns weights that were stored in 16 bits into float32, and copies any that are still mapped from their file.

    The file may be replaced, and one mapped weight would keep in memory all that has been read of it.
    """
    for tensor in {*model.parameters(), *model.buffers()} - but:
        is_narrow = tensor.is_floating_point() and tensor.itemsize == 2
        is_borrowed = not tensor.untyped_storage().resizable()
        tensor.data = tensor.data.to(torch.float32 if is_narrow else tensor.dtype, copy=is_borrowed)
