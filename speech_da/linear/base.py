"""What fitting and prediction need of a linear model. It holds features, and is handed its weights."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from speech_da.examples.rows import Counts, Examples, Matrix


class Likelihood(NamedTuple):
    """Of one domain's rows. `curvature` guesses the Hessian's diagonal, and only sets how fast fitting is."""

    loss: Callable[[Tensor], Tensor]  # from weights `[P]` to the negative log likelihood, summed over the rows
    curvature: Tensor | None = None  # [P]


class LinearModel(ABC):
    """A dataclass of plain types and tensors, which a checkpoint stores. Its weights are one vector of `size`."""

    @property
    @abstractmethod
    def shapes(self) -> list[tuple[int, int]]:
        """Of the matrices in that vector. The first has a row for each of `feature_names`."""

    @property
    def feature_names(self) -> Sequence[str]:
        return ()

    @abstractmethod
    def likelihood(self, examples: Examples) -> Likelihood: ...

    @abstractmethod
    def predict(self, weights: Tensor, examples: Examples) -> list[Any]: ...

    @abstractmethod
    def counts(self, predictions: Sequence[Any], examples: Examples) -> Counts: ...

    @property
    def size(self) -> int:
        return sum(map(math.prod, self.shapes))

    def matrices(self, weights: Tensor) -> list[Tensor]:
        parts = weights.split(list(map(math.prod, self.shapes)))
        return [part.view(shape) for part, shape in zip(parts, self.shapes, strict=True)]


def product(features: Matrix, weights: Tensor) -> Tensor:
    """`[N, F] @ [F, C]`, with a gradient. SciPy's sparse product is several times as fast as torch's on a CPU."""
    return _Product.apply(features, weights)


def squared_sums(features: Matrix, outputs: int) -> Tensor:
    """`[F * outputs]`: each feature's sum of squares, once for each of its weights."""
    sums = (features.power(2) if sparse.issparse(features) else features**2).sum(axis=0)
    return torch.from_numpy(np.asarray(sums).ravel()).repeat_interleave(outputs)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, features: Matrix, weights: Tensor) -> Tensor:
        context.features = features
        return torch.from_numpy(features @ weights.detach().numpy())

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, torch.from_numpy(context.features.T @ gradient.contiguous().numpy())
