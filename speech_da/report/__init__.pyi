from .comparison import write_comparison_report
from .evaluation import write_evaluation_report

__all__ = ["write_comparison_report", "write_evaluation_report"]
