"""From a teacher's output to the classes that are worth learning from."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from speech_da.batch import Encoded

_BALANCING_ROUNDS = 20


@dataclass(frozen=True)
class ClassLabeller:
    """The likeliest class of each row, where its probability is at least `min_confidence`.

    A shifted domain makes a model favour some classes, and learning from its own answers would feed that. So the
    probabilities are first rescaled until the batch's classes have the source's `shares`.
    """

    shares: Sequence[float]
    min_confidence: float = 0.0

    def __call__(self, encoded: Encoded, student_frames: Sequence[int]) -> list[list[int] | None]:
        assert encoded.log_probs is not None
        best, classes = balanced(encoded.log_probs[:, 0], encoded.log_probs.new_tensor(self.shares)).exp().max(dim=1)
        return [[c] if p >= self.min_confidence else None for p, c in zip(best.tolist(), classes.tolist(), strict=True)]


def balanced(log_probs: Tensor, shares: Tensor) -> Tensor:
    """Rescales `[N, classes]` until the rows' mean probabilities are `shares`, by Sinkhorn's iteration."""
    for _ in range(_BALANCING_ROUNDS):
        log_probs = (log_probs.log_softmax(dim=0) + shares.log()).log_softmax(dim=1)
    return log_probs
