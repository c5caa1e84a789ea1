"""Batches that pair labelled source rows with unlabelled target rows."""

from typing import Any


def __getattr__(name: str) -> Any:
    """Transcribing reads clips through this package too, and should not wait seconds for Lightning."""
    if name != "SpeechDataModule":
        raise AttributeError(name)
    from speech_da.data.module import SpeechDataModule

    return SpeechDataModule
