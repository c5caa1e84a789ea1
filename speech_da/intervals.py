"""Bootstrap intervals over speakers (Bisani and Ney 2004)."""

from collections.abc import Hashable, Sequence

import numpy as np

RESAMPLES = 2000


def ratio_interval(
    numerators: Sequence[float], denominators: Sequence[float], groups: Sequence[Hashable]
) -> list[float] | None:
    """The 95% percentile interval of `sum(numerators) / sum(denominators)`, resampling whole groups.

    A speaker's errors come together, so resampling utterances would give an interval that is too narrow.
    Pass differences as numerators for a paired interval. One group has no spread to measure: None.
    """
    ids: dict[Hashable, int] = {}
    membership = [ids.setdefault(group, len(ids)) for group in groups]
    if len(ids) < 2:
        return None
    sums = np.stack([np.bincount(membership, numerators), np.bincount(membership, denominators)], axis=1)
    sums = sums[np.lexsort(sums.T)]  # so that the order of a manifest's rows does not move the interval
    random = np.random.default_rng(0)
    resampled = np.array([sums[random.integers(len(ids), size=len(ids))].sum(axis=0) for _ in range(RESAMPLES)])
    ratios = resampled[:, 0] / np.maximum(resampled[:, 1], 1)
    return [float(bound) for bound in np.percentile(ratios, [2.5, 97.5])]


def change_interval(before: Sequence[tuple[float, float]], after: Sequence[tuple[float, float]]) -> list[float] | None:
    """The paired 95% interval of the change in a ratio of sums, from each clip's (numerator, denominator)."""
    if len(before) < 2:
        return None
    picks = np.random.default_rng(0).integers(len(before), size=(RESAMPLES, len(before)))
    old, new = (np.array(pairs)[picks].sum(axis=1) for pairs in (before, after))
    changes = new[:, 0] / np.maximum(new[:, 1], 1) - old[:, 0] / np.maximum(old[:, 1], 1)
    return [float(bound) for bound in np.percentile(changes, [2.5, 97.5])]
