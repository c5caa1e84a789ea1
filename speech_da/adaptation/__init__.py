"""Adapting a trained recogniser to a user's audio."""

from speech_da.adaptation.run import adapt

__all__ = ["adapt"]
