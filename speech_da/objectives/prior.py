"""The hierarchical prior as a term of the loss. It reads parameters, not frames."""

import torch
from torch import nn

from speech_da.batch import Batch, Encoded
from speech_da.models.partial_pooling import PartiallyPooled
from speech_da.objective import Loss, Objective


class Prior(Objective):
    """The penalty of every `PartiallyPooled` in `network`, shared out over the `labels` of the training set.

    Beside a task loss that is a mean for each label, its minimum is the posterior's mode.
    """

    def __init__(self, network: nn.Module, labels: int, weight: float = 1.0) -> None:
        super().__init__(weight)
        # In a tuple, so that they are not registered a second time.
        self._pooled = tuple(module for module in network.modules() if isinstance(module, PartiallyPooled))
        self._labels = max(1, labels)

    def forward(self, encoded: Encoded, batch: Batch) -> Loss:
        count = batch.target_lengths.sum()
        total = torch.stack([pooled.penalty() for pooled in self._pooled]).sum() * count / self._labels
        return Loss(total, count, {"prior_loss": (total, count)})
