"""Two language models as one, so that a trade's words gain and ordinary speech does not suffer."""

import math

from speech_da.decoding.language import History, LanguageModel, coverage

_OWN_SHARE = 0.6


class Mixture:
    """Adds up their probabilities. The fewer words `own` knows, the smaller is its share."""

    def __init__(self, own: LanguageModel, general: LanguageModel) -> None:
        share = _OWN_SHARE * coverage(own)
        self._parts = (own, share), (general, 1 - share)
        self.name = f"{own.name} and {general.name}"
        self.order, self.word_count = max(own.order, general.order), max(own.word_count, general.word_count)
        self.prefixes = {start: log_prob + math.log(1 - share) for start, log_prob in general.prefixes.items()}
        for start, log_prob in own.prefixes.items():
            self.prefixes[start] = math.log(share * math.exp(log_prob) + math.exp(self.prefixes.get(start, -math.inf)))

    def log_prob(self, word: str, history: History) -> float | None:
        found = ((model.log_prob(word, history[: model.order - 1]), share) for model, share in self._parts)
        probability = sum(share * math.exp(log_prob) for log_prob, share in found if log_prob is not None)
        return math.log(probability) if probability else None
