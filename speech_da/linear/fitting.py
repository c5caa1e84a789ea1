"""Finds the posterior's mode under a convex likelihood, and the prior's variances from held-out data."""

import logging
import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse.linalg import LinearOperator, cg
from torch import Tensor

from speech_da.errors import DivergedError
from speech_da.linear.base import Likelihood
from speech_da.models.partial_pooling import PartiallyPooled

log = logging.getLogger(__name__)

Likelihoods = Mapping[str, Likelihood]  # by domain

_HISTORY = 5
_NUDGE = 0.03  # the greatest change of a unit in a finite difference
_VARIANCE_STEP, _COVARIANCE_STEP = 1.0, 0.1  # in the logarithm
_GROWTH = 1.2
_BOUNDS = (1e-12, 1e6)  # of a variance


class Round(NamedTuple):
    """`variances` is by level. `loss` is the held-out negative log likelihood of the weights fitted under them."""

    variances: list[float]
    loss: float


def fit_weights(weights: PartiallyPooled, train: Likelihoods, iterations: int = 200) -> None:
    """Moves `weights`, whose centre is a vector, towards the posterior's mode by L-BFGS."""
    _Posterior(weights, train).climb(iterations)


def learn_variances(
    weights: PartiallyPooled,
    train: Likelihoods,
    held_out: Likelihoods,
    *,
    rounds: int = 8,
    iterations: int = 30,
    tied: bool = False,
    covariance: bool = False,
) -> Round:
    """Fits `weights` and their prior in turn, and leaves them at the round that predicts `held_out` best.

    Raising the prior's own density would drive the variances to zero. They follow the held-out loss instead, whose
    gradient comes from differentiating through the mode (Foo, Do and Ng 2007). With `tied`, the levels keep their
    ratios. With `covariance`, the offsets of the last level are correlated, so that like domains share more.
    """
    prior = _Prior(weights, tied, covariance)
    best = (Round([], math.inf), weights.root, weights.units.detach())
    for number in range(rounds):
        posterior = _Posterior(weights, train)
        posterior.climb(iterations if number else 2 * iterations)
        loss, gradient = posterior.held_out(held_out)
        if not math.isfinite(loss):
            raise DivergedError("The fit diverged. Lower pooling.variances.")
        this = Round(level_variances(weights), loss)
        log.info("Variances %s: dev loss %.1f", ", ".join(f"{variance:.3g}" for variance in this.variances), loss)
        if loss < best[0].loss:
            best = (this, weights.root, weights.units.detach().clone())
        if number + 1 < rounds:
            prior.step(posterior.prior_gradient(gradient, math.ceil(iterations / 2)))
    this, weights.root, weights.units.data = best
    return this


def level_variances(weights: PartiallyPooled) -> list[float]:
    """The mean over each level's groups."""
    levels, variances = [level for level, _ in weights.hierarchy.groups], weights.root.square().sum(dim=1)
    return (np.bincount(levels, variances) / np.bincount(levels)).tolist()


class _Posterior:
    """The negative log posterior, in coordinates where it is smooth and about equally curved in all directions.

    Under a Gaussian prior those are the units, turned so that shared and own weights do not pull against each other.
    Under a Laplace prior each unit is a product of two factors, whose Gaussian penalty is then the same (Hoff 2017).
    """

    def __init__(self, weights: PartiallyPooled, train: Likelihoods) -> None:
        self._weights, self._train, self._factored = weights, train, weights.prior == "laplace"
        units, mixture = weights.units.detach(), weights.memberships(train) @ weights.root
        curvature = torch.stack(
            [torch.zeros_like(weights.centre) if own.curvature is None else own.curvature for own in train.values()]
        )
        self._turn = torch.eye(len(units), dtype=units.dtype)
        if not self._factored:
            self._turn = torch.linalg.eigh(mixture.T @ (curvature.mean(dim=1, keepdim=True) * mixture)).eigenvectors
        self._stride = (1 + (mixture @ self._turn).square().T @ curvature).rsqrt()
        if self._factored:
            size = (math.sqrt(2) * units.abs() + 0.1 * self._stride).sqrt()  # at zero, a factor would stay there
            self._stride = self._stride.sqrt()
            self._point = torch.stack([size, math.sqrt(2) * units / size]) / self._stride
        else:
            self._point = self._turn.T @ units / self._stride
        self._point.requires_grad_()

    def climb(self, iterations: int) -> None:
        optimizer = torch.optim.LBFGS(
            [self._point], max_iter=iterations, history_size=_HISTORY, line_search_fn="strong_wolfe"
        )

        def closure() -> float:
            loss = self._loss(self._point)
            self._point.grad = _gradient(loss, self._point)
            return loss.item()

        optimizer.step(closure)
        self._weights.units.data = self._units(self._point).detach()

    def held_out(self, likelihoods: Likelihoods) -> tuple[float, Tensor]:
        """The loss and its gradient."""
        loss = self._data_loss(likelihoods, self._units(self._point))
        return loss.item(), _gradient(loss, self._point)

    def prior_gradient(self, held_out_gradient: Tensor, iterations: int) -> Tensor:
        """`[groups, groups]`: up to a factor, the held-out loss's gradient in `E`, were the root `root @ (I + E)`."""
        point, here = self._point, _gradient(self._loss(self._point), self._point)

        def nudged(direction: np.ndarray) -> tuple[Tensor, float]:
            change = torch.from_numpy(direction).view_as(point)
            size = _NUDGE / max(float((change * self._stride).abs().max()), 1e-20)
            return (point.detach() + size * change).requires_grad_(), size

        def hessian_times(direction: np.ndarray) -> np.ndarray:
            there, size = nudged(direction)
            return ((_gradient(self._loss(there), there) - here) / size).flatten().numpy()

        wanted = held_out_gradient.flatten().numpy()
        hessian = LinearOperator((len(wanted), len(wanted)), hessian_times, dtype=wanted.dtype)
        there, size = nudged(cg(hessian, wanted, maxiter=iterations, rtol=1e-3)[0])
        units = self._weights.units
        gradient = (self._units(there) - units).detach() / size @ _gradient(self._weights.penalty(), units).T
        return gradient + gradient.T

    def _units(self, point: Tensor) -> Tensor:
        scaled = point * self._stride
        return scaled.prod(dim=0) / math.sqrt(2) if self._factored else self._turn @ scaled

    def _loss(self, point: Tensor) -> Tensor:
        penalty = (point * self._stride).square().sum(dtype=torch.float64) / 2
        return self._data_loss(self._train, self._units(point)) + penalty

    def _data_loss(self, likelihoods: Likelihoods, units: Tensor) -> Tensor:
        each = zip(likelihoods.values(), self._weights(likelihoods, units).unbind(), strict=True)
        return torch.stack([likelihood.loss(own) for likelihood, own in each]).sum()


class _Prior:
    """The root of the offsets' covariance, from the levels' variances and the last level's shape.

    Each value moves against its gradient's sign, by a step that grows until it overshoots, and then halves.
    """

    def __init__(self, weights: PartiallyPooled, tied: bool, covariance: bool) -> None:
        self._weights, self._levels = weights, torch.tensor([level for level, _ in weights.hierarchy.groups])
        self._start = weights.root.new_tensor(level_variances(weights))
        last = int((self._levels == len(self._start) - 1).sum())
        self._log_factors = self._start.new_zeros(1 if tied else len(self._start)).requires_grad_()
        self._shape = self._start.new_zeros(last, last).requires_grad_(covariance and last > 1)
        steps = {self._log_factors: _VARIANCE_STEP, self._shape: _COVARIANCE_STEP}
        self._steps = {value: torch.full_like(value, step) for value, step in steps.items() if value.requires_grad}
        self._signs = {value: torch.zeros_like(value) for value in self._steps}

    def step(self, gradient: Tensor) -> None:
        weights = self._weights
        change = (gradient * torch.linalg.solve(weights.root, self._root())).sum()
        for value, slope in zip(self._steps, torch.autograd.grad(change, list(self._steps)), strict=True):
            self._steps[value][slope * self._signs[value] < 0] /= 2
            self._steps[value][slope * self._signs[value] > 0] *= _GROWTH
            self._steps[value].clamp_(max=_VARIANCE_STEP if value is self._log_factors else 2 * _COVARIANCE_STEP)
            self._signs[value] = slope.sign()
            value.data -= self._steps[value] * slope.sign()
        root = self._root().detach()
        weights.units.data = torch.linalg.solve(root, weights.root) @ weights.units.detach()  # the offsets stay
        weights.root = root

    def _root(self) -> Tensor:
        shape = torch.linalg.matrix_exp((self._shape + self._shape.T) / 2)
        others = torch.eye(len(self._levels) - len(shape), dtype=shape.dtype)
        mixing = torch.block_diag(others, shape * shape.square().sum(dim=1).mean().rsqrt())
        return (self._start * self._log_factors.exp()).clamp(*_BOUNDS)[self._levels, None].sqrt() * mixing


def _gradient(loss: Tensor, point: Tensor) -> Tensor:
    return torch.autograd.grad(loss, point)[0]
