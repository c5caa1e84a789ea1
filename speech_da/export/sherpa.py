"""A folder for sherpa-onnx, in the form of one of two kinds of model that it knows.

Parakeet goes as the NeMo model that it is, which onnx-asr reads too. Any other model goes as an Omnilingual one, the
only kind that is given samples, and so brings its own front end.
"""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from speech_da import checkpoint
from speech_da.audio.clips import Samples
from speech_da.batch import Voice
from speech_da.errors import InputError
from speech_da.export import onnx_files
from speech_da.export.graphs import Graph, graph_of
from speech_da.export.tracing import Inputs
from speech_da.models import onnx_runtime
from speech_da.models.build import Network
from speech_da.models.families.parakeet import Parakeet
from speech_da.text import Vocabulary

_HOP = 320  # sherpa-onnx times an Omnilingual model's frames as 20 ms each
_USUAL_LEVEL = 0.05  # a clip's standard deviation, which sherpa-onnx has made 1
_NEVER = -1e4  # as a log probability
_WORD_START = "\u2581"


def is_nemo(network: Network) -> bool:
    return isinstance(network.encoder, Parakeet) and network.encoder.has_nemo_features


def family_of(network: Network) -> str:
    return network.about.pretrained["config"]["model_type"] if network.about.pretrained else "DeepSpeech2"


def refusal(network: Network, int8: bool) -> str:
    """For an Omnilingual form that fails its check."""
    return (
        f"sherpa-onnx brings every clip to one loudness, which this {family_of(network)} model may not bear. "
        f"{'Leave --int8 out, or use' if int8 else 'Use'} --format onnx."
    )


def loading_call(network: Network) -> str:
    """The method of `sherpa_onnx.OfflineRecognizer` that opens the folder, with its arguments."""
    files = f'"{checkpoint.ONNX_GRAPH}", "tokens.txt"'
    encoder: Any = network.encoder
    if is_nemo(network):
        return f"from_nemo_ctc({files}, feature_dim={encoder.mel.bands})"
    return f"from_omnilingual_asr_ctc({files})"


def write_sherpa(network: Network, voice: Voice, folder: Path, int8: bool) -> Callable[[Samples], Tensor]:
    """Returns what feeds the graph as sherpa-onnx does: a clip to its log probabilities `[T, symbols]`."""
    graph, tokens = graph_of(network, voice, int8), _tokens(network.head.vocabulary)
    (folder / "tokens.txt").write_bytes(tokens.encode(errors="surrogateescape"))  # a piece may be part of a letter
    if is_nemo(network):
        (folder / "vocab.txt").write_bytes(tokens.encode(errors="replace"))
        return _as_nemo(graph, network.head.vocabulary, folder)
    if graph.hop_samples < _HOP:
        raise InputError(
            f"sherpa-onnx cannot run this {family_of(network)} model, whose frames are under 20 ms. Use --format onnx."
        )
    return _as_omnilingual(graph, network.head.vocabulary, folder)


def without_silent(log_probs: Tensor, vocabulary: Vocabulary) -> Tensor:
    """`[..., symbols]`, with the blank in place of any symbol that spells nothing: these runtimes would write those."""
    is_silent = torch.tensor([not text for text in vocabulary.spellings])
    likeliest = log_probs.masked_fill(~is_silent, _NEVER).amax(dim=-1, keepdim=True)
    is_blank = torch.arange(len(vocabulary)) == vocabulary.blank
    return torch.where(is_blank, likeliest, log_probs.masked_fill(is_silent, _NEVER))


def _tokens(vocabulary: Vocabulary) -> str:
    """A token can neither be empty nor hold a space."""
    tokens = [re.sub(r"\s", "", re.sub(r"^\s", _WORD_START, text)) or _WORD_START for text in vocabulary.spellings]
    tokens[vocabulary.blank] = "<blk>"
    return "".join(f"{token} {label}\n" for label, token in enumerate(tokens))


def _as_nemo(graph: Graph, vocabulary: Vocabulary, folder: Path) -> Callable[[Samples], Tensor]:
    encoder: Any = graph.encoder
    bands, stride = encoder.mel.bands, encoder.input_stride

    def from_features(features: Tensor, lengths: Tensor) -> Tensor:
        """`[B, bands, T]` and `[B]` to `[B, T / stride, symbols]`."""
        return without_silent(graph(features.transpose(1, 2), lengths * encoder.mel.hop), vocabulary)

    inputs: Inputs = {
        "audio_signal": (torch.zeros(2, bands, 100), ["clips", bands, "features"]),
        "length": (torch.tensor([100, 50]), ["clips"]),
    }
    model = onnx_files.trace_blocks(graph, from_features, inputs, {"logprobs": ["clips", "frames", graph.symbols]})
    metadata = {"model_type": "EncDecCTCModelBPE", "normalize_type": "per_feature", "vocab_size": graph.symbols}
    onnx_files.save(model, graph, folder, metadata | {"subsampling_factor": stride, "feat_dim": bands})
    settings = {"model_type": "nemo-conformer-ctc", "features_size": bands, "subsampling_factor": stride}
    (folder / "config.json").write_text(json.dumps(settings, indent=2) + "\n")
    session = onnx_runtime.open_session(folder / checkpoint.ONNX_GRAPH, torch.get_num_threads())

    def listen(samples: Samples) -> Tensor:
        features = encoder.front_end(torch.from_numpy(samples)).T[None]
        length = features.shape[2]
        padded = {"audio_signal": F.pad(features, (0, stride)).numpy(), "length": torch.tensor([length]).numpy()}
        return torch.from_numpy(session.run(None, padded)[0][0, : (length - 1) // stride + 1])

    return listen


def _as_omnilingual(graph: Graph, vocabulary: Vocabulary, folder: Path) -> Callable[[Samples], Tensor]:
    hop = graph.hop_samples

    def in_sherpas_frames(log_probs: Tensor) -> Tensor:
        """`[T, symbols]` to `[1, frames, symbols]`. A longer frame is repeated, which changes no word."""
        repeated = torch.arange((log_probs.shape[0] * hop + _HOP - 1) // _HOP) * _HOP // hop
        return without_silent(log_probs, vocabulary)[repeated][None]

    given, result = ("x", (1, "samples")), ("logits", (1, "frames", graph.symbols))
    model = onnx_files.trace_clip(graph, given, result, lambda x: x[0] * _USUAL_LEVEL, in_sherpas_frames)
    onnx_files.save(model, graph, folder, {"model_type": "omnilingual-asr", "vocab_size": graph.symbols})
    session = onnx_runtime.open_session(folder / checkpoint.ONNX_GRAPH, torch.get_num_threads())

    def listen(samples: Samples) -> Tensor:
        levelled = F.layer_norm(torch.from_numpy(samples), samples.shape, eps=1e-5)
        log_probs = torch.from_numpy(session.run(None, {"x": levelled[None].numpy()})[0][0])
        return log_probs[(torch.arange(len(log_probs) * _HOP // hop) * hop + _HOP - 1) // _HOP]

    return listen
