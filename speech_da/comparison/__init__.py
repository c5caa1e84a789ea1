"""Sources x targets x methods x seeds, each chosen on dev and scored once on test."""

from speech_da.comparison.run import compare

__all__ = ["compare"]
