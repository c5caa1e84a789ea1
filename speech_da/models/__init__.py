"""Encoders: modules from a `Batch` to an `Encoded`."""

from speech_da.models.deepspeech import DeepSpeech2
from speech_da.models.partial_pooling import PartiallyPooled
from speech_da.models.spec_augment import SpecAugment

__all__ = ["DeepSpeech2", "PartiallyPooled", "SpecAugment"]
