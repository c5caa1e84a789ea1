"""Error rates with intervals, and results files."""

from speech_da.evaluation.results import evaluate

__all__ = ["evaluate"]
