"""Stores in 8 bits the weights of layers whose arithmetic stays in float32. A runtime multiplies them out once."""

import math

import numpy as np

from speech_da.export.tracing import insert, onnx

_SUMMED_AXES = {"MatMul": (0,), "Gemm": (1,), "Conv": (1, 2), "LSTM": (2,)}
_FEWEST_WEIGHTS_A_SCALE = 16  # fewer would save little


def store_in_eight_bits(graph: onnx.GraphProto, symbols: int) -> None:
    """The output layer, which has a column for each of `symbols`, is small and sensitive, and stays as it is."""
    stored, restoring = {tensor.name: tensor for tensor in graph.initializer}, []
    for name, axes in _summed_axes(graph).items():
        if name not in stored or list(stored[name].dims[1:]) == [symbols]:
            continue
        if math.prod(stored[name].dims[axis] for axis in axes) < _FEWEST_WEIGHTS_A_SCALE:
            continue
        weights = onnx.numpy_helper.to_array(stored[name])
        scales = np.abs(weights).max(axis=axes, keepdims=True).clip(min=1e-20) / np.float32(127)
        stored[name].CopyFrom(onnx.numpy_helper.from_array((weights / scales).round().astype(np.int8), f"{name}.int8"))
        graph.initializer.append(onnx.numpy_helper.from_array(scales, f"{name}.scales"))
        # onnxruntime folds these two once, where it would run a DequantizeLinear for every clip.
        restoring += [
            onnx.helper.make_node("Cast", [f"{name}.int8"], [f"{name}.steps"], to=onnx.TensorProto.FLOAT),
            onnx.helper.make_node("Mul", [f"{name}.steps", f"{name}.scales"], [name]),
        ]
    insert(graph, 0, restoring)


def _summed_axes(graph: onnx.GraphProto) -> dict[str, tuple[int, ...]]:
    """For each input that may be a layer's weights, the axes that one output channel sums over."""
    axes: dict[str, tuple[int, ...]] = {}
    for node in graph.node:
        if node.op_type in _SUMMED_AXES:
            axes |= dict.fromkeys(node.input[1 : 3 if node.op_type == "LSTM" else 2], _SUMMED_AXES[node.op_type])
    return axes
