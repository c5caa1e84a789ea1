"""Where reduced precision pays."""

import torch


def has_fast_bfloat16(device_type: str) -> bool:
    """Emulated bfloat16 is slower than float32."""
    if device_type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device_type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def has_fast_eight_bit(device_type: str) -> bool:
    """oneDNN's 8-bit kernels are for x86 processors, from AVX2 on."""
    is_x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return device_type == "cpu" and is_x86 and torch.backends.mkldnn.is_available()
