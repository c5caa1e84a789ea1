"""Adapting a trained recogniser to a user's audio: segment, label, fit and judge."""

from speech_da.adaptation.run import adapt

__all__ = ["adapt"]
