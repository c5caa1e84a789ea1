from .pooled_predictor import PooledPredictor
from .predictor import Predictor
from .recognizer import Recognizer
from .stream import Stream

__all__ = ["PooledPredictor", "Predictor", "Recognizer", "Stream"]
