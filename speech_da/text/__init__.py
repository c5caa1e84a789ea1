"""Normalising, vocabularies, scoring and subtitles. Nothing here imports torch."""

from speech_da.text.normalising import normalise
from speech_da.text.vocabulary import Vocabulary, describe_characters

__all__ = ["Vocabulary", "describe_characters", "normalise"]
