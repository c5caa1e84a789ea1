from .module import SpeechDataModule
from .vectors import VectorDataModule, Vectors

__all__ = ["SpeechDataModule", "VectorDataModule", "Vectors"]
