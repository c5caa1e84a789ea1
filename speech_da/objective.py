"""The contract between the LightningModule and whatever it optimises."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, nn

from speech_da.batch import Batch, Encoded


@dataclass
class Loss:
    """A sum over this device's rows and what it is a sum of, so that devices can share one mean.

    `total` and `count` are scalars, or `[groups]` for a mean of the groups' means. Each diagnostic is such
    a pair too, and is logged under its name.
    """

    total: Tensor
    count: Tensor
    diagnostics: dict[str, tuple[Tensor, Tensor]] = field(default_factory=dict)


class Objective(nn.Module, ABC):
    """One term of the loss. `progress` runs from 0 to 1 over its part of training; the LightningModule sets it."""

    pretrains = False  # whether it can train the encoder before any label is seen

    def __init__(self, weight: float = 1.0) -> None:
        super().__init__()
        self.weight = weight
        self.progress = 1.0

    @abstractmethod
    def forward(self, encoded: Encoded, batch: Batch) -> Loss:
        """The unweighted loss."""

    def after_step(self) -> None:
        """Called after each update of the weights."""


class TaskHead(Objective):
    """An objective that also predicts. Its `forward` and `score` read `encoded.log_probs`."""

    @abstractmethod
    def log_probs(self, encoded: Encoded) -> Tensor:
        """`[B, T, classes]` in float32. A head that predicts numbers gives those instead."""

    @abstractmethod
    def score(self, encoded: Encoded, batch: Batch) -> list[Any]:
        """One picklable record for each row of a labelled batch."""

    @abstractmethod
    def metrics(self, scores: Sequence[Any]) -> dict[str, float]:
        """Named figures for any number of records from `score`."""
