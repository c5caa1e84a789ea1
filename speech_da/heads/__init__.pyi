from .classifier import ClassifierHead, RegressionHead
from .ctc import CTCHead

__all__ = ["CTCHead", "ClassifierHead", "RegressionHead"]
