"""Web pages from results documents."""

from speech_da.report.evaluation import write_evaluation_report

__all__ = ["write_evaluation_report"]
