"""From transcripts as people type them to timed clips. Nothing here imports torch."""

from speech_da.alignment.aligned import Aligned, Cause, LeftOut, SpokenWord
from speech_da.alignment.aligner import align, as_timed
from speech_da.alignment.reading import read_transcribed

__all__ = ["Aligned", "Cause", "LeftOut", "SpokenWord", "align", "as_timed", "read_transcribed"]
