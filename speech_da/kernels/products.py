"""oneDNN's products of 8-bit matrices."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from speech_da.precision import is_held_to_avx2

Product = Callable[[Tensor], Tensor]  # uint8 `[frames, inputs]` to float32 `[frames, outputs]`

ZERO = 128  # the uint8 that stands for 0
_USUAL_FRAMES = 64
_PLAIN_FLOAT: tuple[Any, ...] = (1.0, 0, torch.float32, "none", [], "")  # oneDNN's output: unscaled, with no activation


def product_with(steps: Tensor, scales: Tensor) -> Product:
    """Multiplies by int8 `steps` `[outputs, inputs]` and their `scales` `[outputs]`.

    AVX2 adds the products of two neighbours in 16 bits, which overflow unless their steps sum to at most 128.
    Of the two kernels, the one not chosen would pack its weights anew at each call, up to 300 times as slowly.
    """
    features = torch.cpu.get_capabilities()
    is_beyond_avx2 = (features.get("avx512_bw") or features.get("avx_vnni")) and not is_held_to_avx2()
    return (_MatrixProduct if is_beyond_avx2 else _Convolution)(steps, scales)


class _MatrixProduct:
    def __init__(self, steps: Tensor, scales: Tensor) -> None:
        packed = torch.ops.onednn.qlinear_prepack(steps, [_USUAL_FRAMES, steps.shape[1]])
        self._weights = (packed, *_scaling(steps, scales))

    def __call__(self, steps: Tensor) -> Tensor:
        return torch.ops.onednn.qlinear_pointwise.default(steps, 1.0, 0, *self._weights, *_PLAIN_FLOAT)


class _Convolution:
    _GEOMETRY = ([1, 1], [0, 0], [1, 1], 1)  # stride, padding, dilation, groups

    def __init__(self, steps: Tensor, scales: Tensor) -> None:
        usual_shape = [1, steps.shape[1], 1, _USUAL_FRAMES]
        packed = torch.ops.onednn.qconv_prepack(steps[..., None, None], scales, 1.0, 0, *self._GEOMETRY, usual_shape)
        self._weights = (packed, *_scaling(steps, scales))

    def __call__(self, steps: Tensor) -> Tensor:
        image = steps[None, None].permute(0, 3, 1, 2)
        outputs = torch.ops.onednn.qconv_pointwise(image, 1.0, 0, *self._weights, *self._GEOMETRY, *_PLAIN_FLOAT)
        return outputs[0, :, 0].T


def _scaling(steps: Tensor, scales: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The weights' scales and zero points, and a bias that takes the inputs' `ZERO` off again."""
    sums = torch.from_numpy(steps.numpy().sum(axis=1, dtype="int32"))  # PyTorch would first widen all of them
    return scales, torch.zeros(len(scales), dtype=torch.long), -ZERO * sums * scales
