"""From functions of tensors to ONNX graphs, through `torch.export`, and from two graphs to one.

The only file that imports onnx, which is an extra.
"""

import logging
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from speech_da.errors import missing_extra
from speech_da.export import large_weights
from speech_da.export.graphs import Graph

try:
    import onnx
    from onnxscript import optimizer
except ImportError:
    raise missing_extra("Exporting to ONNX", "onnx") from None

Shape = Sequence[int | str]  # an axis whose size varies has a name
Inputs = Mapping[str, tuple[Tensor, Shape]]  # each with an example

_OPSET = 18
_MOST_FOLDED = 2**26  # values of a constant


def trace(graph: Graph, function: Callable[..., Any], inputs: Inputs, outputs: Mapping[str, Shape]) -> onnx.ModelProto:
    """`function` runs parts of `graph`, whose large weights are left out. An example's varying sizes must exceed 1."""
    shapes = {name: shape for name, (_, shape) in inputs.items()} | dict(outputs)
    varying = [
        {n: torch.export.Dim.DYNAMIC for n, a in enumerate(shapes[name]) if isinstance(a, str)} for name in inputs
    ]
    with _quietly(), torch.no_grad():
        program = torch.onnx.export(
            _Function(graph, function).eval(),
            tuple(example for example, _ in inputs.values()),
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_shapes=(tuple(varying),),
            opset_version=_OPSET,
            optimize=False,  # runtimes rewrite a graph themselves, so only constants are folded here
            verbose=False,
        )
        assert program
        optimizer.fold_constants(program.model, input_size_limit=_MOST_FOLDED, output_size_limit=_MOST_FOLDED)
        optimizer.remove_unused_nodes(program.model)
    model: onnx.ModelProto = program.model_proto
    for end in (*model.graph.input, *model.graph.output):  # runtimes read these sizes
        end.type.CopyFrom(onnx.helper.make_tensor_type_proto(end.type.tensor_type.elem_type, shapes[end.name]))
    _name_large_weights(model)
    # They hold stack traces, with the paths of the machine that exports.
    for part in (model.graph, *model.graph.node, *model.graph.input, *model.graph.output, *model.graph.initializer):
        part.ClearField("metadata_props")
    return model


def chained(first: onnx.GraphProto, second: onnx.ModelProto) -> onnx.ModelProto:
    """`second`, with its inputs taken by name from the outputs and inputs of `first`."""
    set_apart(first)
    insert(second.graph, 0, first.node)
    second.graph.initializer.extend(first.initializer)
    second.graph.ClearField("input")
    second.graph.input.extend(first.input)
    return second


def set_apart(graph: onnx.GraphProto) -> None:
    """Gives its inner values and its nodes names that no other graph has."""
    inner = {name for node in graph.node for name in node.output} | {tensor.name for tensor in graph.initializer}
    prefix, ends = graph.output[0].name, {"", *(output.name for output in graph.output)}
    _rename(graph, {name: f"{prefix}/{name}" for name in inner - ends})
    for number, node in enumerate(graph.node):
        node.name = f"{prefix}/{number}"


def insert(graph: onnx.GraphProto, position: int, nodes: Sequence[onnx.NodeProto]) -> None:
    for offset, node in enumerate(nodes):
        graph.node.insert(position + offset, node)


def _rename(graph: onnx.GraphProto, names: Mapping[str, str]) -> None:
    for tensor in graph.initializer:
        tensor.name = names.get(tensor.name, tensor.name)
    for node in graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
        for attribute in node.attribute:
            if attribute.HasField("g"):  # a branch reads the values around it
                _rename(attribute.g, names)


def _name_large_weights(model: onnx.ModelProto) -> None:
    """What read a node that stood for a matrix now reads the matrix."""
    graph, domain = model.graph, large_weights.DOMAIN
    names = {node.output[0]: node.attribute[0].s.decode() for node in graph.node if node.domain == domain}
    lists: list[Any] = [graph.node, model.opset_import]
    for entries in lists:
        for position in reversed([n for n, entry in enumerate(entries) if entry.domain == domain]):
            del entries[position]
    graph.ClearField("value_info")
    _rename(graph, names)


class _Function(nn.Module):
    def __init__(self, graph: Graph, function: Callable[..., Any]) -> None:
        super().__init__()
        self.held, self._call = graph, (function,)  # in a tuple, so that a module is not registered twice

    def forward(self, *inputs: Tensor) -> Any:
        return self._call[0](*inputs)


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter's notes are for its own developers. The check that follows says whether a graph is right."""
    notes = logging.getLogger("torch.onnx")
    level = notes.level
    notes.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        notes.setLevel(level)
