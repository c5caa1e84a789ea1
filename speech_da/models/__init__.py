"""Encoders: modules from a `Batch` to an `Encoded`."""

from speech_da.models.deepspeech import DeepSpeech2
from speech_da.models.ladder import LadderEncoder
from speech_da.models.mlp import MLP
from speech_da.models.msda import MSDA
from speech_da.models.partial_pooling import PartiallyPooled
from speech_da.models.spec_augment import SpecAugment

__all__ = ["MLP", "MSDA", "DeepSpeech2", "LadderEncoder", "PartiallyPooled", "SpecAugment"]
