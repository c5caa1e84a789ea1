"""8-bit arithmetic for a pretrained model's linear layers, which needs no audio to calibrate on.

A few of a frame's channels are far larger than the rest, and rounding would leave nothing of the others. Three steps
prevent that. Each channel is scaled by how much the layer weighs it (after Xiao et al. 2023, SmoothQuant). Blocks of
channels are rotated, which spreads a large one over its block (Ashkboos et al. 2024, QuaRot). Each frame then gets a
scale of its own. The weights undo the first two.
"""

import math
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, Self

import torch
from torch import Tensor, nn

from speech_da.kernels.products import ZERO, product_with
from speech_da.precision import has_fast_eight_bit, widen
from speech_da.threads import side_by_side

_BLOCK = 32  # larger ones cost more time, and remove little more error
_WEIGHTS_AT_ONCE = 2**17  # a piece that stays in the processor's cache


def to_eight_bit(encoder: nn.Module, *, training: bool = False) -> bool:
    """Converts an encoder in place, with its adapters merged, and frees its float weights.

    Adapters for accents stay in float32, and go on working. With `training`, so do all adapters, and only frozen
    layers are converted. They pass gradients on, and keep their float weights, so the state dict is unchanged.
    Returns whether anything now runs in 8 bits: it takes a pretrained model, on a processor where that is faster.
    """
    layers: list[Any] = getattr(encoder, "eight_bit_layers", list)()
    if training:
        layers = [layer for layer in layers if not (layer.weight.requires_grad or _learns(layer.bias))]
    if not layers or not has_fast_eight_bit(next(encoder.parameters()).device.type):
        return False
    if not (layers := [layer for layer in layers if "forward" not in vars(layer)]):
        return True
    side_by_side(_freeze if training else _convert, layers)
    if not training:
        widen(encoder)
        encoder.in_eight_bits = True  # type: ignore[assignment]
    encoder.take_shortcuts(training)  # type: ignore[operator]
    return True


def _freeze(layer: Any) -> None:
    replace_product(layer, _FrozenLinear(layer))


def _convert(layer: Any) -> None:
    weight = layer.weight.detach().flatten(1)
    if adapter := getattr(layer, "adapter", None):
        weight = weight.to(torch.float32, copy=True).addmm_(adapter.up.weight.detach(), adapter.down.weight.detach())
        del layer.adapter
    replace_product(layer, EightBitLinear(weight, layer.bias))
    del layer.weight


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


def smoothing_of(weight: Tensor) -> Tensor:
    """`[inputs]`: how much `weight` `[outputs, inputs]` weighs each channel."""
    norms = torch.stack([weight[rows].float().square().sum(dim=0) for rows in _pieces(weight)]).sum(dim=0).sqrt()
    return norms.clamp(min=max(float(norms.median()) / 30, 1e-12))


def block_of(inputs: int) -> int:
    """The channels that are rotated together."""
    return math.gcd(inputs, _BLOCK)


class EightBitLinear:
    """`[..., inputs]` to `[..., outputs]`. A call changes nothing, so threads may share it."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        """`weight` is `[outputs, inputs]`, in any float type."""
        self._outputs, self._inputs = weight.shape
        self._smoothing = smoothing_of(weight)
        undoing = 1 / self._smoothing / block_of(self._inputs)
        steps, scales = torch.empty(weight.shape, dtype=torch.uint8), torch.empty(len(weight))
        for rows in _pieces(weight):
            steps[rows], scales[rows] = _rounded(weight[rows], undoing, in_pairs=True)
        self._product = product_with(steps.sub_(ZERO).view(torch.int8), scales)
        self._bias = torch.zeros(self._outputs) if bias is None else bias.detach().to(torch.float32, copy=True)

    def __call__(self, inputs: Tensor) -> Tensor:
        if inputs.requires_grad and torch.is_grad_enabled():
            raise RuntimeError("A model in 8 bits gives no gradients. Load it with fast=False.")
        steps, scales = _rounded(inputs.reshape(-1, self._inputs), self._smoothing)
        outputs = self._product(steps)
        return torch.addcmul(self._bias, outputs, scales[:, None], out=outputs).view(*inputs.shape[:-1], self._outputs)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


class _FrozenLinear:
    """Its backward pass is in 8 bits too, by a transposed copy that is made when it is first needed."""

    def __init__(self, layer: Any) -> None:
        self._weight = layer.weight.detach().flatten(1)
        self.forward = EightBitLinear(self._weight, layer.bias)

    @cached_property
    def backward(self) -> EightBitLinear:
        return EightBitLinear(self._weight.T.contiguous(), None)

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


def _pieces(weight: Tensor) -> list[slice]:
    count = max(1, _WEIGHTS_AT_ONCE // weight.shape[1])
    return [slice(first, first + count) for first in range(0, len(weight), count)]


def _rounded(rows: Tensor, factors: Tensor, in_pairs: bool = False) -> tuple[Tensor, Tensor]:
    """`rows * factors`, rotated, as uint8 `[N, C]` and scales `[N]`."""
    from speech_da.kernels.rounding import round_rows  # Numba is slow to import

    steps, scales = torch.empty(rows.shape, dtype=torch.uint8), torch.empty(len(rows))
    stages = block_of(rows.shape[1]).bit_length() - 1
    values = rows.detach().float().contiguous().numpy()
    round_rows(values, factors.numpy(), stages, in_pairs, steps.numpy(), scales.numpy())
    return steps, scales
