"""Keeps a model's large matrices out of its trace, where the exporter would hold several copies of each."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from speech_da.models.eight_bit import ZERO, EightBitLinear, Product, replace_product

DOMAIN = "speech_da"  # of the nodes that stand for a matrix until the file is written


class LargeWeights:
    """`matrices` are `[inputs, outputs]`, by the names that the trace gives them."""

    def __init__(self, layers: list[Any], int8: bool) -> None:
        """Afterwards `layers` can only be traced: they put out zeros."""
        self.matrices: dict[str, Tensor] = {}
        for layer in layers:
            weight = layer.weight.detach().flatten(1)
            linear = EightBitLinear(weight, layer.bias, self._in_eight_bits) if int8 else self._in_float(weight, layer)
            replace_product(layer, linear)
            del layer.weight

    def _in_float(self, weight: Tensor, layer: nn.Linear) -> Callable[[Tensor], Tensor]:
        product = self._product_with(weight)
        return product if layer.bias is None else lambda inputs: product(inputs) + layer.bias

    def _in_eight_bits(self, steps: Tensor, scales: Tensor) -> Product:
        product = self._product_with(steps)
        return lambda inputs: product(inputs.to(torch.uint8)) * scales

    def _product_with(self, weight: Tensor) -> Product:
        self.matrices[name := f"matrix{len(self.matrices)}"] = weight.T
        outputs, size = weight.shape
        return lambda inputs: _Product.apply(inputs, name, size, outputs, weight.dtype == torch.int8)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, name: str, size: int, outputs: int, int8: bool) -> Tensor:
        return torch.zeros(*inputs.shape[:-1], outputs)

    @staticmethod
    def symbolic(graph: Any, inputs: Any, name: str, size: int, outputs: int, int8: bool) -> Any:
        matrix = graph.op(f"{DOMAIN}::Matrix", name_s=name)
        kind: Any = torch.TensorType.create_from_tensor(torch.empty(0, dtype=torch.int8 if int8 else torch.float32))
        matrix.setType(kind.with_sizes([size, outputs]))
        if not int8:
            return graph.op("MatMul", inputs, matrix)
        zero = graph.op("Constant", value_t=torch.tensor(ZERO, dtype=torch.uint8))
        sums = graph.op("MatMulInteger", inputs, matrix, zero)
        return graph.op("Cast", sums, to_i=torch.onnx.TensorProtoDataType.FLOAT)
