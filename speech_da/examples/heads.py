"""Heads that give a vector one class or one number, and the classes that self-training learns from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from speech_da.batch import Batch, Encoded
from speech_da.objective import Loss, TaskHead

_BALANCING_ROUNDS = 20


class Guess(NamedTuple):
    """One row's class id or number. `error` is 0 or 1 for a class, squared for a number, and None unlabelled."""

    value: float
    confidence: float | None
    error: float | None


class ClassifierHead(TaskHead):
    """Cross-entropy on the labelled rows: one logistic unit for two classes, and a softmax for more.

    With `input_size=None`, the encoder's output is taken as the logits.
    """

    def __init__(self, input_size: int | None, classes: int) -> None:
        super().__init__()
        self.classes = classes
        self.output = nn.Linear(input_size, output_units(classes)) if input_size else nn.Identity()

    def log_probs(self, encoded: Encoded) -> Tensor:
        logits = self.output(encoded.hidden).float()
        return F.pad(logits, (self.classes - logits.shape[2], 0)).log_softmax(dim=2)

    def forward(self, encoded: Encoded, batch: Batch) -> Loss:
        log_probs, targets = _labelled(encoded, batch)
        total, count = F.nll_loss(log_probs, targets, reduction="sum"), batch.labelled.sum()
        correct = (log_probs.argmax(dim=1) == targets).sum()
        return Loss(total, count, {"cross_entropy": (total, count), "accuracy": (correct, count)})

    def score(self, encoded: Encoded, batch: Batch) -> list[Guess]:
        assert encoded.log_probs is not None
        best, classes = encoded.log_probs[:, 0].max(dim=1)
        return _guesses(classes, best.exp().tolist(), (classes != batch.targets[:, 0]).float(), batch)

    def metrics(self, scores: Sequence[Guess]) -> dict[str, float]:
        errors = [guess.error for guess in scores if guess.error is not None]
        return {"accuracy": 1 - math.fsum(errors) / len(errors)} if errors else {}


class RegressionHead(TaskHead):
    """An affine output and squared error. It learns in units of `spread` around `mean`, so any scale trains alike."""

    mean: Tensor
    spread: Tensor

    def __init__(self, input_size: int, mean: float = 0.0, spread: float = 1.0) -> None:
        super().__init__()
        self.output = nn.Linear(input_size, 1)
        self.register_buffer("mean", torch.tensor(mean))
        self.register_buffer("spread", torch.tensor(spread))

    def log_probs(self, encoded: Encoded) -> Tensor:
        return self.mean + self.spread * self.output(encoded.hidden).float()

    def forward(self, encoded: Encoded, batch: Batch) -> Loss:
        values, targets = _labelled(encoded, batch)
        total, count = ((values[:, 0] - targets.float()) / self.spread).square().sum(), batch.labelled.sum()
        return Loss(total, count, {"squared_error": (total, count)})

    def score(self, encoded: Encoded, batch: Batch) -> list[Guess]:
        assert encoded.log_probs is not None
        values = encoded.log_probs[:, 0, 0]
        return _guesses(values, [None] * len(values), (values - batch.targets[:, 0]).square(), batch)

    def metrics(self, scores: Sequence[Guess]) -> dict[str, float]:
        errors = [guess.error for guess in scores if guess.error is not None]
        return {"rmse": math.sqrt(math.fsum(errors) / len(errors))} if errors else {}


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


def output_units(classes: int) -> int:
    return 1 if classes == 2 else classes


def _labelled(encoded: Encoded, batch: Batch) -> tuple[Tensor, Tensor]:
    """The labelled rows' outputs `[N, outputs]` and targets `[N]`."""
    assert encoded.log_probs is not None
    return encoded.log_probs[batch.labelled, 0], batch.targets[batch.labelled].flatten()


def _guesses(values: Tensor, confidences: Sequence[float | None], errors: Tensor, batch: Batch) -> list[Guess]:
    known = [error if labelled else None for error, labelled in zip(errors.tolist(), batch.labelled, strict=True)]
    return list(map(Guess, values.tolist(), confidences, known))
