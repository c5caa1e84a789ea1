"""One whole export: check the request, write beside the destination, compare with the original, then move."""

import json
import logging
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import torch

from speech_da import checkpoint
from speech_da.audio.clips import MAX_CLIP_SECONDS
from speech_da.batch import Voice
from speech_da.errors import InputError
from speech_da.evaluation.results import Results
from speech_da.export.card import model_card
from speech_da.export.check import FLOAT_LIMITS, INT8_LIMITS, Check, Listener, compare, listener
from speech_da.export.clips import checkable, default_clips, named_clips
from speech_da.models.build import Network, load_network
from speech_da.models.finetuning import merged_weights
from speech_da.models.pretrained import PretrainedEncoder

log = logging.getLogger(__name__)


def export(
    model: str | os.PathLike[str],
    out: str | os.PathLike[str],
    format: Literal["onnx", "huggingface"] = "onnx",
    *,
    int8: bool = False,
    accent: str | None = None,
    check: Sequence[str | os.PathLike[str]] = (),
) -> Check:
    """Export into the new or empty folder `out`, as `speech-da export` does. `check` is a list of paths.

    Returns the comparison with the original. If that fails, it raises `InputError` and leaves nothing at `out`.
    """
    if format not in ("onnx", "huggingface"):
        raise InputError(f"--format {format}: unknown. Choose onnx or huggingface.")
    if int8 and format != "onnx":
        raise InputError("--int8 applies to --format onnx. Leave it out.")
    _require_empty(out := Path(out))
    named = named_clips(check) if check else None
    network = load_network(model, trainable=True)
    voice, results = _voice(network, str(model), accent), _results_of(model, network)
    clips = checkable(
        named or default_clips(results, accent), getattr(network.encoder, "max_seconds", MAX_CLIP_SECONDS)
    )
    with _staged(out) as folder, torch.random.fork_rng(devices=[]):
        if format == "onnx":
            exported = _to_onnx(network, voice, folder, int8)
        else:
            exported = _to_huggingface(network, voice, folder, str(model), results)
        result = compare(listener(network, voice), exported, clips, INT8_LIMITS if int8 else FLOAT_LIMITS)
        if not result.passed:
            remedy = "Export it without --int8." if int8 else "Report this, with the versions that `pip list` shows."
            raise InputError(
                f"{model}: its export differs from it past a limit, so {out} was not written. {remedy}\n{result}"
            )
    return result


def _to_onnx(network: Network, voice: Voice, folder: Path, int8: bool) -> Listener:
    from speech_da.export.onnx_files import write_onnx

    write_onnx(network, voice, folder, int8)
    return listener(load_network(folder), voice)


def _to_huggingface(network: Network, voice: Voice, folder: Path, model: str, results: Results) -> Listener:
    if not (isinstance(network.encoder, PretrainedEncoder) and network.about.pretrained):
        raise InputError(f"{model}: is a DeepSpeech2 model, which transformers has no class for. Use --format onnx.")
    from speech_da.models import huggingface

    weights = merged_weights(network.encoder, voice)
    huggingface.save_ctc(folder, network.about.pretrained, weights, network.head.output, network.head.vocabulary)
    (folder / "README.md").write_text(model_card(model, network.about, results, voice.accent), encoding="utf-8")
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


def _results_of(model: str | os.PathLike[str], network: Network) -> Results:
    """The run's results, if they are this checkpoint's. They are never those of `last.ckpt`."""
    if not network.about.selection:
        return {}
    path = checkpoint.find_checkpoint(model).with_name(checkpoint.RESULTS)
    try:
        results = json.loads(path.read_bytes())
        by_the_run = "adaptation" in results or "split" in results  # rather than by `evaluate --json`
        return results if by_the_run and results["selection"] == network.about.selection else {}
    except FileNotFoundError:
        return {}
    except (ValueError, LookupError, TypeError):
        log.warning("%s is damaged, so the export says nothing of the run's scores.", path)
        return {}


def _require_empty(out: Path) -> None:
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Give --out a new folder.")
    if out.is_dir() and any(out.iterdir()):
        raise InputError(f"{out} is not empty, and an export overwrites nothing. Give --out a new or empty folder.")


@contextmanager
def _staged(out: Path) -> Iterator[Path]:
    """A hidden folder beside `out`, whose files appear there only if the block ends well."""
    place = out.resolve()
    place.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".export-", dir=place.parent) as scratch:
        (folder := Path(scratch) / "export").mkdir()  # the temporary folder itself is closed to other users
        yield folder
        _require_empty(out)
        if not place.exists():
            folder.rename(place)
        else:  # it may be a mount point or someone's working directory, so it stays
            for path in sorted(folder.iterdir()):
                shutil.move(path, place)
