"""Traces graphs and writes them as ONNX. The only file that imports onnx, which is an extra."""

import io
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from speech_da import checkpoint
from speech_da.audio.clips import SAMPLE_RATE
from speech_da.batch import Voice
from speech_da.errors import missing_extra
from speech_da.export import large_weights
from speech_da.export.graphs import Graph, graph_of
from speech_da.models.build import Network
from speech_da.models.exported import FRAMES, INPUT, LENGTHS, OUTPUT, ExportSettings

try:
    import onnx
except ImportError:
    raise missing_extra("Exporting to ONNX", "onnx") from None

Shape = Sequence[int | str]  # an axis whose size varies has a name
Inputs = Mapping[str, tuple[Tensor, Shape]]  # each with an example

_OPSET = 17  # the first with LayerNormalization
_ONE_FILE_BYTES = 2e9  # near protobuf's limit, past which the weights lie beside the graph
_SUMMED_AXES = {"MatMul": (0,), "Gemm": (1,), "Conv": (1, 2), "LSTM": (2,)}
_KEPT_IN_FLOAT = ("/feature_extractor/", "/output/")  # they are small, and the front end is sensitive
_FEWEST_WEIGHTS_A_SCALE = 16  # fewer would save little

# Runs a graph from `clip` to `heard` on each row, less its padding, and lays the results end to end.
_EACH_CLIP = f"""
each_clip (float[clips, samples] {INPUT}, int64[clips] {LENGTHS}) => () {{
    clip_count = Size({LENGTHS})
    always = Constant<value = bool {{1}}>()
    nothing = SequenceEmpty<dtype = 1>()
    pieces, counts = Loop(clip_count, always, nothing) <
        body = one_clip (int64 row, bool going, seq(float[T, C]) before)
            => (bool still_going, seq(float[T, C]) after, int64 count) {{
            start = Constant<value = int64[1] {{0}}>()
            padded_clip = Gather({INPUT}, row)
            clip_length = Gather({LENGTHS}, row)
            end = Unsqueeze(clip_length, start)
            clip = Slice(padded_clip, start, end)
            heard_shape = Shape<end = 1>(heard)
            count = Squeeze(heard_shape)
            after = SequenceInsert(before, heard)
            still_going = Identity(going)
        }}
    >
    joined = ConcatFromSequence<axis = 0>(pieces)
}}
"""


def write_onnx(network: Network, voice: Voice, folder: Path, int8: bool, batched: bool) -> None:
    graph = graph_of(network, voice, int8)
    if batched:
        model = _batched(graph)
    else:
        inputs = {INPUT: (torch.zeros(SAMPLE_RATE), ["samples"])}
        model = trace(graph, graph, inputs, {OUTPUT: ["frames", graph.symbols]})
    save(model, graph, folder)
    vocabulary = network.head.vocabulary
    ExportSettings(
        symbols=vocabulary.symbols,
        blank=vocabulary.blank,
        may_close_with_space=vocabulary.may_close_with_space,
        tokenizer=vocabulary.tokenizer,
        window_samples=graph.window_samples,
        hop_samples=graph.hop_samples,
        max_seconds=network.encoder.max_seconds,
        weights="int8" if int8 else "float32",
        accent=voice.accent,
        selection=network.about.selection,
    ).write(folder)


def trace(graph: Graph, function: Callable[..., Any], inputs: Inputs, outputs: Mapping[str, Shape]) -> onnx.ModelProto:
    """`function` runs parts of `graph`. `save` adds the large weights."""
    shapes = {name: shape for name, (_, shape) in inputs.items()} | dict(outputs)
    varying = {name: {n: a for n, a in enumerate(shape) if isinstance(a, str)} for name, shape in shapes.items()}
    with warnings.catch_warnings(action="ignore"), torch.no_grad():  # the check says whether the trace holds
        torch.onnx.export(
            _Function(graph, function).eval(),
            tuple(example for example, _ in inputs.values()),
            written := io.BytesIO(),  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes=varying,
            opset_version=_OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(written.getvalue())
    for output in model.graph.output:  # the exporter loses sizes that runtimes read
        output.type.CopyFrom(onnx.helper.make_tensor_type_proto(output.type.tensor_type.elem_type, shapes[output.name]))
    _name_large_weights(model)
    if graph.int8:
        _store_in_eight_bits(model.graph)
    return model


def save(model: onnx.ModelProto, graph: Graph, folder: Path, metadata: Mapping[str, object] | None = None) -> None:
    """One matrix at a time, to spare memory: protobuf reads messages that are laid end to end as one."""
    path, matrices = folder / checkpoint.ONNX_GRAPH, graph.large_weights.matrices
    onnx.helper.set_model_props(model, {key: str(value) for key, value in (metadata or {}).items()})
    too_large = model.ByteSize() + sum(matrix.nbytes for matrix in matrices.values()) > _ONE_FILE_BYTES
    with path.open("wb") as file:
        file.write(model.SerializeToString())
        for name, matrix in matrices.items():
            tensor = onnx.numpy_helper.from_array(matrix.contiguous().numpy(), name)
            if too_large:
                _move_out(tensor, path.with_name(f"{path.name}.data"))
            file.write(onnx.ModelProto(graph=onnx.GraphProto(initializer=[tensor])).SerializeToString())


class _Function(nn.Module):
    def __init__(self, graph: Graph, function: Callable[..., Any]) -> None:
        super().__init__()
        self.graph, self._call = graph, (function,)  # in a tuple, so that a module is not registered twice

    def forward(self, *inputs: Tensor) -> Any:
        return self._call[0](*inputs)


def _batched(graph: Graph) -> onnx.ModelProto:
    """A loop does for each clip what padding would change, and the rest takes the clips together."""
    clip, clips = torch.zeros(SAMPLE_RATE), ["clips"]
    alone = trace(graph, graph.alone, {"clip": (clip, ["n"])}, {"heard": ["T", "C"]})
    with torch.no_grad():
        pieces = [graph.alone(clip), graph.alone(clip[: SAMPLE_RATE // 2])]
    inputs: Inputs = {
        "joined": (torch.cat(pieces), ["all_frames", pieces[0].shape[1]]),
        "counts": (torch.tensor(list(map(len, pieces))), clips),
        LENGTHS: (torch.tensor([SAMPLE_RATE, SAMPLE_RATE // 2]), clips),
    }
    model = trace(graph, graph.together, inputs, {OUTPUT: ["clips", "most_frames", graph.symbols], FRAMES: clips})

    own = {name for node in alone.graph.node for name in node.output} | {t.name for t in alone.graph.initializer}
    _rename(alone.graph, {name: f"alone/{name}" for name in own - {"heard", ""}})
    loop = onnx.parser.parse_graph(_EACH_CLIP)
    body = next(node for node in loop.node if node.op_type == "Loop").attribute[0].g
    _insert(body, 1 + next(n for n, node in enumerate(body.node) if node.output == ["clip"]), alone.graph.node)
    _insert(model.graph, 0, loop.node)
    model.graph.initializer.extend(alone.graph.initializer)
    model.graph.ClearField("input")
    model.graph.input.extend(loop.input)
    return model


def _insert(graph: onnx.GraphProto, position: int, nodes: Sequence[onnx.NodeProto]) -> None:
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


def _move_out(tensor: onnx.TensorProto, beside: Path) -> None:
    with beside.open("ab") as file:
        onnx.external_data_helper.set_external_data(tensor, beside.name, file.tell(), len(tensor.raw_data))
        file.write(tensor.raw_data)
    tensor.ClearField("raw_data")


def _store_in_eight_bits(graph: onnx.GraphProto) -> None:
    """For the layers whose arithmetic stays in float32. A runtime multiplies their weights out as it loads."""
    stored, restoring = {tensor.name: tensor for tensor in graph.initializer}, []
    for name, axes in _summed_axes(graph).items():
        if name not in stored or stored[name].data_type != onnx.TensorProto.FLOAT:  # a spectrogram is in float64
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
    _insert(graph, 0, restoring)


def _summed_axes(graph: onnx.GraphProto) -> dict[str, tuple[int, ...]]:
    """For each input that may be a layer's weights, the axes that one output channel sums over."""
    axes: dict[str, tuple[int, ...]] = {}
    for node in graph.node:
        if node.op_type in _SUMMED_AXES and not any(part in node.name for part in _KEPT_IN_FLOAT):
            axes |= dict.fromkeys(node.input[1 : 3 if node.op_type == "LSTM" else 2], _SUMMED_AXES[node.op_type])
    axes.pop("graph.fourier", None)  # rounding would spill loud frequencies into quiet ones
    return axes
