"""Using a trained model."""

from speech_da.inference.recognizer import Recognizer
from speech_da.inference.stream import Stream

__all__ = ["Recognizer", "Stream"]
