"""Adapt a CTC speech recogniser to new accents."""

from __future__ import annotations

from os import PathLike
from typing import TYPE_CHECKING

from speech_da.errors import InputError

if TYPE_CHECKING:
    from speech_da.inference import Recognizer

__all__ = ["InputError", "load"]


def load(model: str | PathLike[str], device: str | None = None, suta: bool = False) -> Recognizer:
    """Open a run folder, a checkpoint file, or a Hugging Face name or folder, on a GPU if there is one.

    With `suta`, the model adapts to each clip before transcribing it.
    """
    from speech_da.inference import Recognizer  # keeps torch out of `import speech_da`

    return Recognizer.load(model, device, suta)
