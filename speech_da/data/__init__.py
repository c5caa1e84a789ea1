"""From manifests to batches that pair transcribed source clips with untranscribed target clips."""

from speech_da.data.module import SpeechDataModule

__all__ = ["SpeechDataModule"]
