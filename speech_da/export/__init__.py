"""Writes a recogniser in a form that runs without this package, and checks it against the original."""

from speech_da.export.run import export

__all__ = ["export"]
