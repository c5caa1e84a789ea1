"""One whole export: check the request, write beside the destination, compare with the original, then move."""

import logging
import os
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Literal, get_args

import numpy as np
import torch

from speech_da.audio.clips import SAMPLE_RATE
from speech_da.batch import Voice
from speech_da.errors import InputError
from speech_da.export.card import left_behind, model_card
from speech_da.export.check import FLOAT_LIMITS, INT8_LIMITS, Check, Listener, compare, decoding, listener
from speech_da.export.clips import checkable, default_clips, named_clips
from speech_da.export.destination import require_empty, staged
from speech_da.models.build import Network, load_network
from speech_da.models.exported import ExportedEncoder, ExportSettings
from speech_da.models.finetuning import merged_weights
from speech_da.models.learned import LEARNED, learned_by
from speech_da.models.lineage import results_of
from speech_da.models.pretrained import PretrainedEncoder
from speech_da.unfinished import require_finished

log = logging.getLogger(__name__)

Format = Literal["onnx", "huggingface", "sherpa-onnx"]


def export(
    model: str | os.PathLike[str],
    out: str | os.PathLike[str],
    format: Format = "onnx",
    *,
    int8: bool = False,
    batched: bool = False,
    accent: str | None = None,
    check: Sequence[str | os.PathLike[str]] = (),
) -> Check:
    """Export into the new or empty folder `out`, as `speech-da export` does. `check` is a list of paths.

    Returns the comparison with the original. If that fails, it raises `InputError` and leaves nothing at `out`.
    """
    _require_possible(format, int8, batched)
    require_empty(out := Path(out))
    require_finished(model)
    named = named_clips(check) if check else None
    network = load_network(model, trainable=True)
    voice, results = _voice(network, str(model), accent), results_of(model, network.about)
    clips = checkable(named or default_clips(results, accent), network.encoder.max_seconds)
    original, limits = listener(network, voice), INT8_LIMITS if int8 else FLOAT_LIMITS
    remedy = "Export it without --int8." if int8 else "Report this, with the versions that `pip list` shows."
    with staged(out) as folder, torch.random.fork_rng(devices=[]):
        sherpa_call = None
        if format == "onnx":
            exported = _to_onnx(network, voice, folder, int8, batched)
        elif format == "huggingface":
            exported = _to_huggingface(network, voice, folder, str(model))
        else:
            from speech_da.export import sherpa

            heard, vocabulary, sherpa_call = original, network.head.vocabulary, sherpa.loading_call(network)
            original = decoding(lambda clip: sherpa.without_silent(heard(clip)[0], vocabulary), vocabulary)
            exported = decoding(sherpa.write_sherpa(network, voice, folder, int8), vocabulary)
            if not sherpa.is_nemo(network):  # the change of loudness moves its outputs a little
                limits, remedy = INT8_LIMITS, sherpa.refusal(network, int8)
        if format != "onnx":
            card = model_card(str(model), network.about, results, voice.accent, sherpa_call)
            (folder / "README.md").write_text(card, encoding="utf-8")
        result = compare(original, exported, clips, limits)
        if not result.passed:
            raise InputError(
                f"{model}: its export differs from it past a limit, so {out} was not written. {remedy}\n{result}"
            )
        if learned := learned_by(model):  # so that the export is never judged on them either
            (folder / LEARNED).write_text(learned.to_json(with_speakers=False), encoding="utf-8")
    if left := left_behind(str(model)):
        log.warning("%s", left)
    return result


def _require_possible(format: str, int8: bool, batched: bool) -> None:
    if format not in get_args(Format):
        raise InputError(f"--format {format}: unknown. Choose onnx, huggingface or sherpa-onnx.")
    if int8 and format == "huggingface":
        raise InputError("--int8 applies to --format onnx and sherpa-onnx. Leave it out.")
    if batched and format != "onnx":
        raise InputError("--batched applies to --format onnx. Leave it out.")
    if format != "huggingface":  # names the extra if it is missing
        import_module("speech_da.export.tracing")


def _to_onnx(network: Network, voice: Voice, folder: Path, int8: bool, batched: bool) -> Listener:
    from speech_da.export.onnx_files import write_onnx

    write_onnx(network, voice, folder, int8, batched)
    if not batched:
        return listener(load_network(folder), voice)
    encoder = ExportedEncoder(folder, settings := ExportSettings.read(folder))
    # Each clip goes beside a longer one, so that any leak from its padding shows.
    return decoding(
        lambda clip: encoder.log_probs([clip, np.resize(clip, len(clip) + SAMPLE_RATE // 2)])[0], settings.vocabulary
    )


def _to_huggingface(network: Network, voice: Voice, folder: Path, model: str) -> Listener:
    if not (isinstance(network.encoder, PretrainedEncoder) and network.about.pretrained):
        raise InputError(f"{model}: is a DeepSpeech2 model, which transformers has no class for. Use --format onnx.")
    from speech_da.models import huggingface

    weights = merged_weights(network.encoder, voice)
    huggingface.save_ctc(folder, network.about.pretrained, weights, network.head.output, network.head.vocabulary)
    return huggingface.stock_pipeline(folder, network.encoder.output_frames)


def _voice(network: Network, model: str, accent: str | None) -> Voice:
    """An export holds one set of weights. Says whose, if the model has several."""
    router = network.encoder.router
    if not router or router.hierarchy.levels == ((),):
        if accent:
            raise InputError(f"{model}: has no adapters for each accent. Leave --accent out.")
        return Voice()
    known = ", ".join(router.accents)
    has_shared = () in router.hierarchy.levels
    if accent and router.hierarchy.knows(accent):
        log.info("Exporting the adapters for %s.", accent)
    elif accent or not has_shared:
        lack = f"adapters for {accent}" if accent else "shared adapters"
        raise InputError(f"{model}: has no {lack}. Give --accent one of: {known}.")
    else:
        log.info("Exporting the adapters that all accents share. --accent picks the weights of one of: %s.", known)
    return Voice(accent or None)
