"""Web pages, CSV and LaTeX from results documents. Nothing here needs torch."""

from speech_da.report.comparison import write_comparison_report
from speech_da.report.evaluation import write_evaluation_report

__all__ = ["write_comparison_report", "write_evaluation_report"]
