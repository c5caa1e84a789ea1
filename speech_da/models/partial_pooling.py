"""A parameter that each domain has a version of, drawn around shared ones (Finkel and Manning 2009)."""

import math
from collections.abc import Iterable, Sequence
from typing import Literal

import torch
from torch import Tensor, nn

from speech_da.hierarchy import Domain, Hierarchy


class PartiallyPooled(nn.Module):
    """`weights[d] = centre + the offsets of d's groups`, where an offset has mean 0 and its level's variance.

    With two levels that is `beta[d] ~ Normal(mu, sigma^2)` and `mu ~ Normal(centre, tau^2)`. `feature_variances`
    is shaped like `centre`, and multiplies the variance of every level but the shared one.

    What learns is `units`, the offsets over their standard deviations. An optimiser then moves each level in
    proportion to its prior spread, and a small variance makes no stiff penalty.
    """

    centre: Tensor
    root: Tensor  # [groups, groups], a square root of the offsets' covariance
    feature_scales: Tensor | None  # [groups, ...]

    def __init__(
        self,
        centre: Tensor,
        hierarchy: Hierarchy,
        variances: Sequence[float],
        prior: Literal["gaussian", "laplace"] = "gaussian",
        feature_variances: Tensor | None = None,
    ) -> None:
        super().__init__()
        if len(variances) != len(hierarchy.levels) or not min(variances) > 0:
            raise ValueError(f"Give a positive variance for each of the {len(hierarchy.levels)} levels.")
        self.hierarchy, self.prior = hierarchy, prior
        levels = [level for level, _ in hierarchy.groups]
        self.units = nn.Parameter(centre.new_zeros(len(levels), *centre.shape))
        self.register_buffer("centre", centre.detach().clone())
        self.register_buffer("root", None)
        self.set_variances(variances)
        scales = None
        if feature_variances is not None:
            own = feature_variances.to(centre).sqrt().expand_as(centre)
            scales = torch.stack([own if hierarchy.levels[level] else torch.ones_like(own) for level in levels])
        self.register_buffer("feature_scales", scales)

    def set_variances(self, variances: Sequence[float]) -> None:
        """One for each level. `units` stay, so the offsets grow or shrink with their standard deviations."""
        self.root = self.centre.new_tensor([variances[level] for level, _ in self.hierarchy.groups]).sqrt().diag()

    def forward(self, domains: Iterable[Domain], units: Tensor | None = None) -> Tensor:
        """`[domains, ...]`, the weights of each. `units` stands in for the module's own."""
        return self.centre + self._mixed(self.memberships(domains) @ self.root, units)

    def memberships(self, domains: Iterable[Domain]) -> Tensor:
        """`[domains, groups]` of 0 and 1."""
        return self.root.new_tensor([self.hierarchy.membership(domain) for domain in domains])

    def offsets(self) -> Tensor:
        """`[groups, ...]`"""
        return self._mixed(self.root, None)

    def penalty(self, units: Tensor | None = None) -> Tensor:
        """The prior's negative log density, less its constant. Add it to a loss that is summed over the data."""
        units = self.units if units is None else units
        return units.square().sum() / 2 if self.prior == "gaussian" else math.sqrt(2) * units.abs().sum()

    def _mixed(self, mixture: Tensor, units: Tensor | None) -> Tensor:
        units = self.units if units is None else units
        return torch.tensordot(mixture, units if self.feature_scales is None else units * self.feature_scales, dims=1)
