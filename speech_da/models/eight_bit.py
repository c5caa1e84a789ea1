"""8-bit arithmetic for a pretrained model's linear layers, which needs no audio to calibrate on.

A few of a frame's channels are far larger than the rest, and rounding would leave nothing of the others. Three steps
prevent that. Each channel is scaled by how much the layer weighs it (after Xiao et al. 2023, SmoothQuant). Blocks of
channels are rotated, which spreads a large one over its block (Ashkboos et al. 2024, QuaRot). Each frame then gets a
scale of its own. The weights undo the first two.
"""

import math
from collections.abc import Callable, Iterable
from functools import cache, cached_property
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from speech_da.precision import has_fast_eight_bit

# From `[frames, inputs]`, which it first rounds down to uint8, to `[frames, outputs]`.
Product = Callable[[Tensor], Tensor]
# From int8 weights `[outputs, inputs]` and their scales `[outputs]` to what multiplies by both.
Kernel = Callable[[Tensor, Tensor], Product]

ZERO = 128  # the uint8 that stands for 0
_BLOCK = 32  # larger ones cost more time, and remove little more error
_WEIGHTS_AT_ONCE = 2**17  # a piece that stays in the processor's cache
_USUAL_FRAMES = 64
_PLAIN_FLOAT: tuple[Any, ...] = (1.0, 0, torch.float32, "none", [], "")  # oneDNN's output: unscaled, with no activation


def to_eight_bit(encoder: nn.Module, *, training: bool = False) -> bool:
    """Converts an encoder in place, and frees its float weights. Adapters stay in float32, and go on working.

    With `training`, only frozen layers are converted. They pass gradients on, and keep their float weights, so the
    state dict is unchanged. Returns whether anything now runs in 8 bits: it takes a pretrained model, on a processor
    where that is faster.
    """
    layers: list[Any] = getattr(encoder, "eight_bit_layers", list)()
    if training:
        layers = [layer for layer in layers if not (layer.weight.requires_grad or _learns(layer.bias))]
    if not layers or not has_fast_eight_bit(next(encoder.parameters()).device.type):
        return False
    if not (layers := [layer for layer in layers if "forward" not in vars(layer)]):
        return True
    for layer in layers:
        weight = layer.weight.detach().flatten(1)
        linear = _FrozenLinear(weight, layer.bias) if training else EightBitLinear(weight, layer.bias, _one_dnn)
        replace_product(layer, linear)
        if not training:
            del layer.weight
    if not training:
        # The rest may be mapped from a file, and would keep all of it in memory.
        for tensor in (*encoder.parameters(), *encoder.buffers()):
            tensor.data = tensor.data.clone()
        if take_shortcuts := getattr(encoder, "take_shortcuts", None):
            take_shortcuts()
        # A batch changes the last digits of a float, and rounding to 8 bits would make that a visible difference.
        encoder.padding_is_safe = False  # type: ignore[assignment]
    return True


def linear_layers(modules: Iterable[nn.Module]) -> list[nn.Module]:
    """The linear layers and pointwise convolutions in `modules`, less any adapters that lie within those."""
    found: list[nn.Module] = []
    for module in modules:
        is_pointwise = (
            isinstance(module, nn.Conv1d) and (*module.kernel_size, *module.stride, module.groups) == (1,) * 3
        )
        found += [module] if is_pointwise or isinstance(module, nn.Linear) else linear_layers(module.children())
    return found


def replace_product(layer: nn.Module, linear: Callable[[Tensor], Tensor]) -> None:
    """`linear` works on the last axis. The module stays, and with it its hooks, its adapters and any tie to it."""
    is_convolution = isinstance(layer, nn.Conv1d)
    layer.forward = (lambda inputs: linear(inputs.transpose(1, 2)).transpose(1, 2)) if is_convolution else linear


class EightBitLinear:
    """`[..., inputs]` to `[..., outputs]`. It can be traced, and a call changes nothing, so threads may share it."""

    def __init__(self, weight: Tensor, bias: Tensor | None, kernel: Kernel) -> None:
        """`weight` is `[outputs, inputs]`."""
        self._outputs, self._inputs = weight.shape
        pieces = weight.split(max(1, _WEIGHTS_AT_ONCE // self._inputs))
        norms = torch.stack([piece.square().sum(dim=0) for piece in pieces]).sum(dim=0).sqrt()
        self._smoothing = norms.clamp(min=max(float(norms.median()) / 30, 1e-12))
        self._block = math.gcd(self._inputs, _BLOCK)
        self._rotation = _hadamard(self._block)
        steps, scales = zip(*(_rounded(self._rotated(piece / self._smoothing)) for piece in pieces), strict=True)
        self._product = kernel(torch.cat(steps), torch.cat(scales))
        self._bias = torch.zeros(self._outputs) if bias is None else bias.detach().clone()

    def __call__(self, inputs: Tensor) -> Tensor:
        if inputs.requires_grad and torch.is_grad_enabled():
            raise RuntimeError("A model in 8 bits gives no gradients. Load it without `fast`.")
        frames = self._rotated(inputs * self._smoothing)
        scales = frames.abs().amax(dim=1, keepdim=True).clamp(min=1e-30) / 127
        outputs = self._product((frames / scales).add_(ZERO + 0.5)).mul_(scales).add_(self._bias)
        return outputs.reshape(*inputs.shape[:-1], self._outputs)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def _rotated(self, rows: Tensor) -> Tensor:
        return (rows.reshape(-1, self._block) @ self._rotation).reshape(-1, self._inputs).float()


def _one_dnn(steps: Tensor, scales: Tensor) -> Product:
    """Whichever keeps its packed weights on this processor. The other packs them anew, up to 300 times as slowly."""
    features = torch.cpu.get_capabilities()
    kernel = _MatrixProduct if features.get("avx512_bw") or features.get("avx_vnni") else _Convolution
    return kernel(steps, scales)


class _MatrixProduct:
    def __init__(self, steps: Tensor, scales: Tensor) -> None:
        packed = torch.ops.onednn.qlinear_prepack(steps, [_USUAL_FRAMES, steps.shape[1]])
        self._weights = (packed, *_scaling(steps, scales))

    def __call__(self, steps: Tensor) -> Tensor:
        return torch.ops.onednn.qlinear_pointwise(_as_bytes(steps), 1.0, 0, *self._weights, *_PLAIN_FLOAT)


class _Convolution:
    _GEOMETRY = ([1, 1], [0, 0], [1, 1], 1)  # stride, padding, dilation, groups

    def __init__(self, steps: Tensor, scales: Tensor) -> None:
        usual_shape = [1, steps.shape[1], 1, _USUAL_FRAMES]
        packed = torch.ops.onednn.qconv_prepack(steps[..., None, None], scales, 1.0, 0, *self._GEOMETRY, usual_shape)
        self._weights = (packed, *_scaling(steps, scales))

    def __call__(self, steps: Tensor) -> Tensor:
        image = _as_bytes(steps)[None, None].permute(0, 3, 1, 2)
        outputs = torch.ops.onednn.qconv_pointwise(image, 1.0, 0, *self._weights, *self._GEOMETRY, *_PLAIN_FLOAT)
        return outputs[0, :, 0].T


def _scaling(steps: Tensor, scales: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The weights' scales and zero points, and a bias that takes the inputs' `ZERO` off again."""
    return scales, torch.zeros(len(scales), dtype=torch.long), -ZERO * steps.sum(dim=1, dtype=torch.int32) * scales


def _as_bytes(steps: Tensor) -> Tensor:
    return steps.to(torch.int16).to(torch.uint8)  # one cast takes longer


class _FrozenLinear:
    """Its backward pass is in 8 bits too, by a transposed copy that is made when it is first needed."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self._weight, self.forward = weight, EightBitLinear(weight, bias, _one_dnn)

    @cached_property
    def backward(self) -> EightBitLinear:
        return EightBitLinear(self._weight.T.contiguous(), None, _one_dnn)

    def __call__(self, inputs: Tensor) -> Tensor:
        return _ThroughFrozen.apply(inputs, self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


class _ThroughFrozen(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, linear: _FrozenLinear) -> Tensor:
        context.linear = linear
        return linear.forward(inputs).detach()  # or it counts as a view, which may not be changed in place

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return context.linear.backward(gradient), None


def _learns(bias: Tensor | None) -> bool:
    return bias is not None and bias.requires_grad


def _rounded(rows: Tensor) -> tuple[Tensor, Tensor]:
    """`[outputs, inputs]` to int8 of that shape, and scales `[outputs]`.

    AVX2 adds the products of two neighbours in 16 bits, which overflow unless their weights sum to at most 128.
    """
    even = F.pad(rows, (0, 1)) if rows.shape[1] % 2 else rows
    pairs = even[:, ::2] + even[:, 1::2]
    scales = torch.maximum(rows.abs().amax(dim=1), pairs.abs().amax(dim=1)).clamp(min=1e-30) / 127
    return (rows / scales[:, None]).round_().to(torch.int8), scales


@cache
def _hadamard(size: int) -> Tensor:
    """An orthogonal matrix whose entries differ only in sign. `size` is a power of 2."""
    if size == 1:
        return torch.ones(1, 1)
    return torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / math.sqrt(2), _hadamard(size // 2))
