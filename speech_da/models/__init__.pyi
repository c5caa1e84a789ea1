from .deepspeech import DeepSpeech2
from .ladder import LadderEncoder
from .mlp import MLP
from .msda import MSDA
from .partial_pooling import PartiallyPooled
from .spec_augment import SpecAugment

__all__ = ["MLP", "MSDA", "DeepSpeech2", "LadderEncoder", "PartiallyPooled", "SpecAugment"]
