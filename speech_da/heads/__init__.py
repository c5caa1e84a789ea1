"""Task heads: objectives that also predict."""

from speech_da.heads.ctc import CTCHead

__all__ = ["CTCHead"]
