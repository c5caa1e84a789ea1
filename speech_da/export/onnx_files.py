"""Puts a recogniser's ONNX graph together, for one clip or a batch, and writes it."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from speech_da import checkpoint
from speech_da.audio.clips import SAMPLE_RATE
from speech_da.batch import Voice
from speech_da.export.graphs import Graph, graph_of
from speech_da.export.small_weights import store_in_eight_bits
from speech_da.export.tracing import Inputs, Shape, chained, insert, onnx, set_apart, trace
from speech_da.models.build import Network
from speech_da.models.exported import FRAMES, INPUT, LENGTHS, OUTPUT, ExportSettings

_ONE_FILE_BYTES = 2e9  # near protobuf's limit, past which the weights lie beside the graph
_EXAMPLE_SAMPLES = 23 * SAMPLE_RATE  # several of Granite's blocks, since a size of 1 would be taken as fixed

# Runs a graph from `clip` to `heard` on each row, less its padding, and pads the results with zeros.
_EACH_CLIP = f"""
each_clip (float[clips, samples] {INPUT}, int64[clips] {LENGTHS}) => (float[clips, T, C] padded) {{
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
    zero = Constant<value = int64 {{0}}>()
    one = Constant<value = int64 {{1}}>()
    last_axis = Constant<value = int64[1] {{-1}}>()
    most = ReduceMax<keepdims = 0>(counts)
    steps = Range(zero, most, one)
    count_column = Unsqueeze(counts, last_axis)
    is_real = Less(steps, count_column)
    starts = CumSum<exclusive = 1>(count_column, zero)
    places = Add(starts, steps)
    real_places = Where(is_real, places, zero)
    gathered = Gather(joined, real_places)
    is_real_frame = Unsqueeze(is_real, last_axis)
    silence = Constant<value = float {{0}}>()
    padded = Where(is_real_frame, gathered, silence)
}}
"""


def write_onnx(network: Network, voice: Voice, folder: Path, int8: bool, batched: bool) -> None:
    graph = graph_of(network, voice, int8)
    given, result = (INPUT, ("samples",)), (OUTPUT, ("frames", graph.symbols))
    model = _batched(graph) if batched else trace_clip(graph, given, result)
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


def trace_clip(
    graph: Graph,
    given: tuple[str, Shape],
    result: tuple[str, Shape],
    before: Callable[[Tensor], Tensor] = lambda samples: samples,
    after: Callable[[Tensor], Tensor] = lambda log_probs: log_probs,
) -> onnx.ModelProto:
    """The whole recogniser for one clip, between `before`, which gives `[samples]`, and `after`.

    The front end is traced apart. Otherwise every later size would be a long formula in the clip's length, and
    reasoning about those takes the exporter up to three times as long.
    """
    clip = torch.zeros([_EXAMPLE_SAMPLES if isinstance(size, str) else size for size in given[1]])

    def front_end(clip: Tensor) -> tuple[Tensor, Tensor]:
        return graph.front_end(before(clip)), torch.full((1,), clip.shape[-1])

    features, length = _example(graph), torch.tensor([_EXAMPLE_SAMPLES])
    between: Inputs = {"features": (features, ["T", features.shape[1]]), "length": (length, [1])}
    first = trace(graph, front_end, {given[0]: (clip, given[1])}, {name: shape for name, (_, shape) in between.items()})
    rest = trace_blocks(
        graph, lambda features, length: after(graph(features[None], length)[0]), between, dict([result])
    )
    return chained(first.graph, rest)


def trace_blocks(
    graph: Graph, function: Callable[..., Any], inputs: Inputs, outputs: Mapping[str, Shape]
) -> onnx.ModelProto:
    """For what follows the front end, which is too sensitive to be stored in 8 bits."""
    model = trace(graph, function, inputs, outputs)
    if graph.int8:
        store_in_eight_bits(model.graph, graph.symbols)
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


def _batched(graph: Graph) -> onnx.ModelProto:
    """A loop does for each clip what padding would change, and the rest takes the clips together."""
    features, given, heard = _example(graph), ("clip", ["n"]), ("heard", ["T", "C"])
    if graph.padding_is_safe:
        alone = trace(graph, graph.front_end, {"clip": (torch.zeros(_EXAMPLE_SAMPLES), ["n"])}, dict([heard]))
    else:
        alone, features = trace_clip(graph, given, heard), torch.zeros(9, graph.symbols)
    set_apart(alone.graph)
    loop = onnx.parser.parse_graph(_EACH_CLIP)
    body = next(node for node in loop.node if node.op_type == "Loop").attribute[0].g
    insert(body, 1 + next(n for n, node in enumerate(body.node) if node.output == ["clip"]), alone.graph.node)

    def together(padded: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        frames = (lengths - graph.window_samples).clamp(min=0) // graph.hop_samples + 1
        return graph(padded, lengths) if graph.padding_is_safe else padded.clone(), frames

    inputs: Inputs = {
        "padded": (features.repeat(3, 1, 1), ["clips", "T", features.shape[1]]),
        LENGTHS: (torch.tensor([_EXAMPLE_SAMPLES, SAMPLE_RATE, SAMPLE_RATE]), ["clips"]),
    }
    outputs: dict[str, Shape] = {OUTPUT: ["clips", "most_frames", graph.symbols], FRAMES: ["clips"]}
    model = chained(loop, trace_blocks(graph, together, inputs, outputs))
    model.graph.initializer.extend(alone.graph.initializer)
    return model


@torch.no_grad()
def _example(graph: Graph) -> Tensor:
    """`[T, C]`, from the front end."""
    return graph.front_end(torch.zeros(_EXAMPLE_SAMPLES)).contiguous()


def _move_out(tensor: onnx.TensorProto, beside: Path) -> None:
    with beside.open("ab") as file:
        onnx.external_data_helper.set_external_data(tensor, beside.name, file.tell(), len(tensor.raw_data))
        file.write(tensor.raw_data)
    tensor.ClearField("raw_data")
