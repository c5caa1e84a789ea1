"""`adapt`'s first steps, without a model."""

from pathlib import Path

from speech_da.adaptation.inputs import read_given
from speech_da.adaptation.request import Request
from speech_da.adaptation.segment import segment
from speech_da.audio.identity import Speech
from speech_da.config import load_recipe
from speech_da.data.checks import Limits
from speech_da.text import Vocabulary


def request_for(*overrides, target=(), labelled=(), source=(), dev=(), channel=None):
    data = target, labelled, source, dev, ()
    return Request("model", Path("absent"), *data, (), (), overrides, None, None, channel, (), None, None, False)


def clips_for(*overrides, **data):
    given, recipe = read_given(request_for(**data), Speech()), load_recipe("adapt/pretrained", overrides)
    return segment(given, recipe, Speech(), None, Limits(Vocabulary(), 30, None), teaches=True)
