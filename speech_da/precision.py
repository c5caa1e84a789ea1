"""Where reduced precision pays."""

import torch


def has_fast_bfloat16(device_type: str) -> bool:
    """Emulated bfloat16 is slower than float32."""
    if device_type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device_type == "cpu" and torch.cpu._is_avx512_bf16_supported()
