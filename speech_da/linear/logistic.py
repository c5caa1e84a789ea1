"""Logistic regression on texts or images."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional as F

from speech_da.examples.heads import output_units
from speech_da.examples.predictor import Prediction
from speech_da.examples.rows import Counts, Examples, Features, Matrix
from speech_da.linear.base import Likelihood, LinearModel, product, squared_sums

INTERCEPT = 10  # the constant feature: as long as a whole row, so that the prior hardly holds the intercept back
_CURVATURE = 0.1  # p (1 - p) on a typical row


@dataclass(frozen=True)
class LogisticRegression(LinearModel):
    """One logistic unit for two classes, and a softmax for more. `features` holds the fields of a `Features`."""

    features: dict[str, Any]
    classes: Sequence[str]

    @property
    def shapes(self) -> list[tuple[int, int]]:
        return [(self.features["size"] + 1, output_units(len(self.classes)))]

    @property
    def feature_names(self) -> Sequence[str]:
        return [*(self.features["terms"] or map(str, range(self.features["size"]))), "(intercept)"]

    def likelihood(self, examples: Examples) -> Likelihood:
        """A row of a class that the model lacks says nothing about its weights."""
        rows, targets = self._rows(examples), torch.from_numpy(examples.targets(self.classes))

        def loss(weights: Tensor) -> Tensor:
            return F.nll_loss(self._log_probs(weights, rows).double(), targets, ignore_index=-1, reduction="sum")

        return Likelihood(loss, _CURVATURE * squared_sums(rows, self.shapes[0][1]))

    def predict(self, weights: Tensor, examples: Examples) -> list[Prediction]:
        best, classes = self._log_probs(weights, self._rows(examples)).max(dim=1)
        return list(map(Prediction, examples.names, [self.classes[n] for n in classes.tolist()], best.exp().tolist()))

    def counts(self, predictions: Sequence[Prediction], examples: Examples) -> Counts:
        pairs = zip(predictions, examples.targets(self.classes), strict=True)
        return {"accuracy": [(int(self.classes.index(found.label) == right), 1) for found, right in pairs]}

    def _rows(self, examples: Examples) -> Matrix:
        vectors = Features(**self.features)(examples)
        parts = [vectors, np.full((len(examples), 1), INTERCEPT, dtype=np.float32)]
        return sparse.hstack(parts, format="csr") if sparse.issparse(vectors) else np.hstack(parts)

    def _log_probs(self, weights: Tensor, rows: Matrix) -> Tensor:
        logits = product(rows, self.matrices(weights)[0])
        return F.pad(logits, (len(self.classes) - logits.shape[1], 0)).log_softmax(dim=1)
