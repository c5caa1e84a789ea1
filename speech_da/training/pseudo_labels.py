"""From a teacher's output to labels that are worth learning from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import jiwer
import numpy as np
from numpy.typing import NDArray

from speech_da.batch import Encoded
from speech_da.data.dataset import frames_needed
from speech_da.heads import CTCHead
from speech_da.text import Vocabulary, normalise
from speech_da.text.digits import in_digits, is_torn


class LabelSearch(Protocol):
    blank_penalty: float

    def __call__(self, log_probs: NDArray[np.float32]) -> str: ...

    def with_blank_penalty(self, nats: float) -> "LabelSearch": ...


@dataclass(frozen=True)
class CTCLabeller:
    """Decodes greedily or with `search`, and leaves out labels that are empty or doubtful.

    Confidence is the mean probability of the likeliest symbol on non-blank frames. Disagreement is the CER
    between the search's text and the greedy one: where it is high, the language model made the words up.
    A label with a torn number is left out. The others have their numbers in digits if the `student`, by default
    the model itself, writes digits.
    """

    head: CTCHead
    search: LabelSearch | None = None
    min_confidence: float = 0.0
    max_disagreement: float = 1.0
    student: Vocabulary | None = None

    def __call__(self, encoded: Encoded, student_frames: Sequence[int]) -> list[list[int] | None]:
        labels = [self.head.vocabulary.encode(text or "") for text in self.texts(encoded)]
        return [
            label if 0 < frames_needed(label) <= frames else None
            for label, frames in zip(labels, student_frames, strict=True)
        ]

    def texts(self, encoded: Encoded) -> list[str | None]:
        assert encoded.log_probs is not None
        texts: list[str | None] = []
        rows = zip(encoded.log_probs.cpu(), encoded.lengths.tolist(), self.head.transcripts(encoded), strict=True)
        for log_probs, length, greedy in rows:
            best, symbols = log_probs[:length].max(dim=1)
            # Learning from empty labels is the road to a model that says nothing.
            if not normalise(greedy) or best[symbols != self.head.vocabulary.blank].exp().mean() < self.min_confidence:
                texts.append(None)
            elif self.search:
                text = self.search(log_probs[:length].numpy())
                texts.append(text if jiwer.cer(normalise(greedy), normalise(text)) <= self.max_disagreement else None)
            else:
                texts.append(greedy)
        in_form = in_digits if (self.student or self.head.vocabulary).writes_digits else str
        return [None if text is None or is_torn(text) else in_form(text) for text in texts]
