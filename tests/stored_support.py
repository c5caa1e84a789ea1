"""What a stored model computes, in a form that can be stored beside it."""

import speech_da
from speech_da.manifest import Utterance


def output_of(folder, given):
    model = speech_da.load(folder, "cpu")
    if given.endswith(".wav"):
        ((_, _, encoded),) = model.encode([Utterance(given, 0.2)])
        return {"text": model.transcribe(given), "numbers": encoded.log_probs[0, :2].flatten().tolist()}
    (prediction,) = model.predict(given)
    if hasattr(prediction, "tags"):
        return {"text": " ".join(prediction.tags), "numbers": []}
    return {"text": prediction.label, "numbers": [prediction.probability]}
