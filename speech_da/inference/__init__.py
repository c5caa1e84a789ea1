"""Using a trained model."""

from speech_da.inference.recognizer import Recognizer

__all__ = ["Recognizer"]
