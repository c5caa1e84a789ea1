"""Writes an ONNX export. The only file that imports onnx, which is an extra."""

import math
import tempfile
import warnings
from pathlib import Path

import numpy as np
import torch

from speech_da import checkpoint
from speech_da.audio.clips import MAX_CLIP_SECONDS, SAMPLE_RATE
from speech_da.batch import Voice
from speech_da.errors import missing_extra
from speech_da.export.graphs import Graph, graph_of
from speech_da.models.build import Network
from speech_da.models.exported import INPUT, OUTPUT, ExportSettings

try:
    import onnx
except ImportError:
    raise missing_extra("Exporting to ONNX", "onnx") from None

_OPSET = 17  # the first with LayerNormalization
_ONE_FILE_BYTES = 2e9  # near protobuf's limit, past which the weights lie beside the graph
_SUMMED_AXES = {"MatMul": (0,), "Gemm": (1,), "Conv": (1, 2), "LSTM": (2,)}
_KEPT_IN_FLOAT = ("/feature_extractor/", "/output/")  # they are small, and the front end is sensitive
_FEWEST_WEIGHTS_A_SCALE = 16  # fewer would save little


def write_onnx(network: Network, voice: Voice, folder: Path, int8: bool) -> None:
    graph, path = graph_of(network, voice), folder / checkpoint.ONNX_GRAPH
    if int8:
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            _trace(graph, traced := Path(scratch) / checkpoint.ONNX_GRAPH)
            _quantise(traced, path)
    else:
        _trace(graph, path)
    vocabulary = network.head.vocabulary
    ExportSettings(
        symbols=vocabulary.symbols,
        blank=vocabulary.blank,
        may_close_with_space=vocabulary.may_close_with_space,
        tokenizer=vocabulary.tokenizer,
        window_samples=graph.window_samples,
        hop_samples=graph.hop_samples,
        max_seconds=getattr(network.encoder, "max_seconds", MAX_CLIP_SECONDS),
        weights="int8" if int8 else "float32",
        accent=voice.accent,
        selection=network.about.selection,
    ).write(folder)


def _trace(graph: Graph, path: Path) -> None:
    with warnings.catch_warnings(action="ignore"), torch.no_grad():  # the check says whether the trace holds
        torch.onnx.export(
            graph,
            (torch.zeros(SAMPLE_RATE),),
            str(path),
            input_names=[INPUT],
            output_names=[OUTPUT],
            dynamic_axes={INPUT: {0: "samples"}, OUTPUT: {0: "frames"}},
            opset_version=_OPSET,
            dynamo=False,
        )


def _quantise(traced: Path, out: Path) -> None:
    """Stores weights as int8 with a scale for each output channel. A runtime multiplies them out as it loads.

    Activations stay in float32: rounding them too changes far more of wav2vec2's transcripts.
    """
    model = onnx.load(traced)
    graph, restoring = model.graph, []
    stored = {tensor.name: tensor for tensor in graph.initializer}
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
    for position, node in enumerate(restoring):
        graph.node.insert(position, node)
    too_large = sum(len(tensor.raw_data) for tensor in graph.initializer) > _ONE_FILE_BYTES
    onnx.save(model, out, save_as_external_data=too_large, location=f"{out.name}.data")


def _summed_axes(graph: onnx.GraphProto) -> dict[str, tuple[int, ...]]:
    """For each input that may be a layer's weights, the axes that one output channel sums over."""
    axes: dict[str, tuple[int, ...]] = {}
    for node in graph.node:
        if node.op_type in _SUMMED_AXES and not node.name.startswith(_KEPT_IN_FLOAT):
            axes |= dict.fromkeys(node.input[1 : 3 if node.op_type == "LSTM" else 2], _SUMMED_AXES[node.op_type])
    axes.pop("fourier", None)  # rounding would spill loud frequencies into quiet ones
    return axes
