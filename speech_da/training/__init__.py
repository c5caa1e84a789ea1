"""The LightningModule, and whole runs from a recipe."""

from speech_da.training.build import build_data, build_module
from speech_da.training.module import AdaptationModule
from speech_da.training.speech import train

__all__ = ["AdaptationModule", "build_data", "build_module", "train"]
