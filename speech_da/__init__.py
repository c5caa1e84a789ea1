"""Adapt a CTC speech recogniser to new accents."""

from __future__ import annotations

import os
from os import PathLike
from typing import TYPE_CHECKING

from speech_da.errors import InputError

if TYPE_CHECKING:
    from speech_da.examples.predictor import BasePredictor
    from speech_da.inference import Recognizer
    from speech_da.inference.whisper import WhisperTranscriber

__all__ = ["InputError", "load"]

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # onnxruntime otherwise reports its use to Microsoft


def load(
    model: str | PathLike[str],
    device: str | None = None,
    suta: bool = False,
    lm: str | PathLike[str] | None = None,
    *,
    fast: bool | None = None,
) -> Recognizer | WhisperTranscriber | BasePredictor:
    """Open a run folder, a checkpoint file, or a Hugging Face name or folder, on a GPU if it can use one.

    A speech model has `transcribe`, `words` and `stream`. With `suta` it adapts to each clip first. A run decodes as it
    chose to, unless `lm` is an ARPA file, "english" or "none". `fast=False` is `--exact`, and True is `--fast`.
    Any other model has `predict`.
    """
    from speech_da import checkpoint, inference  # keeps torch out of `import speech_da`
    from speech_da.decoding.lm_names import lm_named

    if lm:  # a wrong file is reported before the model loads
        lm_named(lm)
    if suta or lm or checkpoint.kind_of(model) == "speech":
        recognizer = inference.Recognizer.load(model, device, suta, fast=fast)
        if lm:
            recognizer.use_language_model(lm)
        return recognizer
    from speech_da.linear.predictor import load_predictor

    return load_predictor(model, device)
