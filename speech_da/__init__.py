"""Adapt a CTC speech recogniser to new accents."""

from __future__ import annotations

from os import PathLike
from typing import TYPE_CHECKING

from speech_da.errors import InputError

if TYPE_CHECKING:
    from speech_da.inference import PooledPredictor, Predictor, Recognizer

__all__ = ["InputError", "load"]


def load(
    model: str | PathLike[str], device: str | None = None, suta: bool = False
) -> Recognizer | Predictor | PooledPredictor:
    """Open a run folder, a checkpoint file, or a Hugging Face name or folder, on a GPU if it can use one.

    A speech model has `transcribe`, and with `suta` adapts to each clip first. Any other has `predict`.
    """
    from speech_da import checkpoint  # keeps torch out of `import speech_da`
    from speech_da.inference import PooledPredictor, Predictor, Recognizer

    if suta or (kind := checkpoint.kind_of(model)) == "speech":
        return Recognizer.load(model, device, suta)
    return PooledPredictor.load(model) if kind == "linear" else Predictor.load(model, device)
