"""Momentum pseudo-labelling (Higuchi et al. 2021), for any task head."""

import copy
from collections.abc import Callable, Sequence
from typing import Self

import torch
from torch import nn

from speech_da.batch import Batch, Encoded
from speech_da.objective import Loss, Objective, TaskHead

# From the teacher's output for some rows, and how many frames the student has for each, to their labels.
# None leaves a row out.
Labeller = Callable[[Encoded, Sequence[int]], Sequence[Sequence[int] | None]]


class SelfTraining(Objective):
    """Trains the student on unlabelled rows, towards labels from a moving average of itself.

    The teacher sees each row without augmentation. It keeps half of its weight over `half_life_steps`, and
    follows the student exactly until the objective starts. Freeze weights before this is built: the teacher
    shares those.
    """

    def __init__(
        self, encoder: nn.Module, head: TaskHead, labeller: Labeller, weight: float = 1.0, half_life_steps: int = 50
    ) -> None:
        super().__init__(weight)
        self._student = (encoder, head)  # in a tuple, so that it is not registered a second time
        frozen = {id(p): p for part in self._student for p in part.parameters() if not p.requires_grad}
        self.teacher_encoder, self.teacher_head = copy.deepcopy(self._student, frozen)
        self.requires_grad_(False).eval()
        self._labeller, self._keep = labeller, 0.5 ** (1 / half_life_steps)

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def forward(self, encoded: Encoded, batch: Batch) -> Loss:
        rows = (~batch.labelled).nonzero()[:, 0].tolist()
        labels: list[Sequence[int] | None] = [None] * len(batch.lengths)
        if rows:
            with torch.no_grad():
                heard = self.teacher_encoder(batch.clean(rows, encoded.features))
                heard.log_probs = self.teacher_head.log_probs(heard)
            for row, label in zip(rows, self._labeller(heard, encoded.lengths[rows].tolist()), strict=True):
                labels[row] = label
        relabelled = batch.with_targets(labels)
        loss = self._student[1](encoded, relabelled)
        kept = (relabelled.labelled.sum(), (~batch.labelled).sum())
        return Loss(
            loss.total, loss.count, {"self_training_loss": (loss.total, loss.count), "pseudo_labels_kept": kept}
        )

    @torch.no_grad()
    def after_step(self) -> None:
        for average, weight in zip(self.parameters(), nn.ModuleList(self._student).parameters(), strict=True):
            if weight.requires_grad:
                average.lerp_(weight, 1 - self._keep if self.progress else 1)
