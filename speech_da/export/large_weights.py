"""Keeps a model's large matrices out of its trace, where the exporter would hold several copies of each."""

from collections.abc import Callable
from typing import Any

import torch
from scipy.linalg import hadamard
from torch import Tensor, nn
from torch.nn import functional as F
from torch.onnx.ops import symbolic

from speech_da.kernels.products import ZERO
from speech_da.models.eight_bit import block_of, replace_product, smoothing_of

Product = Callable[[Tensor], Tensor]  # `[..., inputs]` to `[..., outputs]`

DOMAIN = "speech_da"  # of the nodes that stand for a matrix until the file is written


class LargeWeights:
    """`matrices` are `[inputs, outputs]`, by the names that the trace gives them."""

    def __init__(self, layers: list[Any], int8: bool) -> None:
        """Afterwards `layers` can only be traced."""
        self.matrices: dict[str, Tensor] = {}
        for layer in layers:
            product = (self._in_eight_bits if int8 else self._product_with)(layer.weight.detach().flatten(1))
            replace_product(layer, _with_bias(product, layer))
            del layer.weight

    def _in_eight_bits(self, weight: Tensor) -> Product:
        """The steps of `EightBitLinear`, as operations that a runtime has."""
        (outputs, size), smoothing = weight.shape, smoothing_of(weight)
        rotation = torch.from_numpy(hadamard(block_of(size)) / block_of(size) ** 0.5).float()

        def rotated(rows: Tensor) -> Tensor:
            return (rows.reshape(-1, len(rotation)) @ rotation).reshape(-1, size)

        steps, weight_scales = _rounded(rotated(weight / smoothing))
        product = self._product_with(steps)

        def in_eight_bits(inputs: Tensor) -> Tensor:
            frames = rotated(inputs * smoothing)
            scales = frames.abs().amax(dim=1, keepdim=True).clamp(min=1e-30) / 127
            sums = product((frames / scales + (ZERO + 0.5)).to(torch.uint8))
            return (sums * weight_scales * scales).reshape(*inputs.shape[:-1], outputs)

        return in_eight_bits

    def _product_with(self, weight: Tensor) -> Product:
        self.matrices[name := f"matrix{len(self.matrices)}"] = weight.T
        (outputs, size), dtype = weight.shape, weight.dtype

        def product(inputs: Tensor) -> Tensor:
            matrix = symbolic(f"{DOMAIN}::Matrix", [], {"name": name}, dtype=dtype, shape=(size, outputs), version=1)
            if dtype != torch.int8:
                return inputs @ matrix
            factors = [inputs, matrix, torch.tensor(ZERO, dtype=torch.uint8)]
            return symbolic("MatMulInteger", factors, dtype=torch.int32, shape=(inputs.shape[0], outputs)).float()

        return product


def _with_bias(product: Product, layer: nn.Linear) -> Product:
    return product if layer.bias is None else lambda inputs: product(inputs) + layer.bias


def _rounded(rows: Tensor) -> tuple[Tensor, Tensor]:
    """`[outputs, inputs]` to int8 of that shape and scales `[outputs]`, at which no two neighbours overflow AVX2."""
    even = F.pad(rows, (0, rows.shape[1] % 2))
    scales = torch.maximum(rows.abs().amax(dim=1), (even[:, ::2] + even[:, 1::2]).abs().amax(dim=1))
    scales = scales.clamp(min=1e-30) / 127
    return (rows / scales[:, None]).round_().to(torch.int8), scales
