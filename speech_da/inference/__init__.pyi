from .pooled_predictor import PooledPredictor
from .predictor import Predictor
from .recognizer import Recognizer

__all__ = ["PooledPredictor", "Predictor", "Recognizer"]
