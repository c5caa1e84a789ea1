"""data2vec-audio: wav2vec2 with a stack of positional convolutions."""

from speech_da.models.families.wav2vec2 import Wav2Vec2


class Data2Vec(Wav2Vec2):
    kinds = ("data2vec-audio",)
    padding_is_safe = False  # only the first of those convolutions sees zeros there
