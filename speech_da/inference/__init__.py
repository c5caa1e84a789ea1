"""Using a trained model."""

from speech_da.inference.pooled_predictor import PooledPredictor
from speech_da.inference.predictor import Predictor
from speech_da.inference.recognizer import Recognizer

__all__ = ["PooledPredictor", "Predictor", "Recognizer"]
