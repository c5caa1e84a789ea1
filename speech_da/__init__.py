"""Adapt a CTC speech recogniser to new accents."""

from __future__ import annotations

from os import PathLike
from typing import TYPE_CHECKING

from speech_da.errors import InputError

if TYPE_CHECKING:
    from speech_da.inference import Predictor, Recognizer

__all__ = ["InputError", "load"]


def load(model: str | PathLike[str], device: str | None = None, suta: bool = False) -> Recognizer | Predictor:
    """Open a run folder, a checkpoint file, or a Hugging Face name or folder, on a GPU if there is one.

    A speech model has `transcribe`, and with `suta` adapts to each clip first. Any other has `predict`.
    """
    from speech_da import checkpoint  # keeps torch out of `import speech_da`
    from speech_da.inference import Predictor, Recognizer

    return (
        Recognizer.load(model, device, suta) if suta or checkpoint.is_speech(model) else Predictor.load(model, device)
    )
