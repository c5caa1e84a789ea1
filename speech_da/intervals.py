"""Intervals over speakers: the bootstrap (Bisani and Ney 2004), and the jackknife where they are few."""

from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from speech_da.manifest import Utterance, speaker_key

RESAMPLES = 2000


def resampling_groups(rows: Sequence[Utterance]) -> tuple[list[Hashable], str]:
    """What an interval resamples, for each row, and its name: the widest unit of which there are two.

    A row without a speaker goes by its recording, whose clips share a voice, a room and a subject.
    """
    recordings: list[Hashable] = [(row.audio_filepath,) for row in rows]
    speakers = [speaker_key(row.speaker) or recording for row, recording in zip(rows, recordings, strict=True)]
    for groups, name in ((speakers, "speakers"), (recordings, "recordings")):
        if len(set(groups)) > 1:
            is_named = any(row.speaker for row in rows)
            return groups, name if is_named else "recordings"
    return list(range(len(rows))), "utterances"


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
    return np.percentile(resampled_ratios(sums)[1:], [2.5, 97.5]).tolist()


def change_interval(before: Sequence[tuple[float, float]], after: Sequence[tuple[float, float]]) -> list[float] | None:
    """The paired 95% interval of the change in a ratio of sums, from each clip's (numerator, denominator)."""
    if len(before) < 2:
        return None
    return np.percentile((resampled_ratios(after) - resampled_ratios(before))[1:], [2.5, 97.5]).tolist()


def jackknife_change_interval(
    before: Sequence[tuple[float, float]], after: Sequence[tuple[float, float]], groups: Sequence[Hashable]
) -> list[float] | None:
    """As `change_interval`, over groups that may be few. With ten, a bootstrap's interval is too narrow."""
    from scipy.stats import t

    ids: dict[Hashable, int] = {}
    membership = [ids.setdefault(group, len(ids)) for group in groups]
    if (count := len(ids)) < 2:
        return None

    def ratios(pairs: Sequence[tuple[float, float]]) -> NDArray[np.float64]:
        """Of all groups, then of all but each one."""
        top, bottom = (np.bincount(membership, column) for column in zip(*pairs, strict=True))
        return (top.sum() - np.append(0, top)) / np.maximum(bottom.sum() - np.append(0, bottom), 1)

    change, *without_each = ratios(after) - ratios(before)
    margin = t.ppf(0.975, count - 1) * np.sqrt((count - 1) * np.var(without_each))
    return [float(change - margin), float(change + margin)]


def resampled_ratios(pairs: ArrayLike, seed: int = 0) -> NDArray[np.float64]:
    """The ratio of the sums of `[N, 2]`, then that of each resample. Equal `N` and `seed` pick the same rows."""
    pairs, random = np.asarray(pairs), np.random.default_rng(seed)
    picks = (np.bincount(random.integers(len(pairs), size=len(pairs)), minlength=len(pairs)) for _ in range(RESAMPLES))
    sums = np.array([pairs.sum(axis=0), *(times @ pairs for times in picks)])
    return sums[:, 0] / np.maximum(sums[:, 1], 1)
