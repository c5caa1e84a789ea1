"""From a recipe to the network that both training and inference use."""

from speech_da.config import Recipe
from speech_da.models.deepspeech import DeepSpeech2
from speech_da.models.spec_augment import SpecAugment


def build_encoder(recipe: Recipe) -> DeepSpeech2:
    augment = SpecAugment(**recipe.augment.model_dump(exclude={"speeds"}))
    return DeepSpeech2(**recipe.model.model_dump(), augment=augment)
