"""95% intervals over groups of clips, by the jackknife: with ten groups, a bootstrap's are too narrow."""

from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from speech_da.manifest import Utterance, speaker_key

RESAMPLES = 2000
ENOUGH_GROUPS = 6  # fewer all move the same way by chance more than 5% of the time
_STRETCH_SECONDS = 30


def resampling_groups(rows: Sequence[Utterance]) -> tuple[list[Hashable], str]:
    """What an interval resamples, for each row, and its name: the widest unit of which there are two.

    A row without a speaker goes by its recording, whose clips share a voice, a room and a subject. Too few speakers in
    long recordings go by stretches of those, and the interval then says nothing about new speakers.
    """
    recordings: list[Hashable] = [(row.audio_filepath,) for row in rows]
    speakers = [speaker_key(row.speaker) or recording for row, recording in zip(rows, recordings, strict=True)]
    stretches: list[Hashable] = [(row.audio_filepath, row.offset // _STRETCH_SECONDS) for row in rows]
    if len(set(speakers)) < ENOUGH_GROUPS and len(set(stretches)) >= max(ENOUGH_GROUPS, 2 * len(set(recordings))):
        return stretches, "stretches"
    for groups, name in ((speakers, "speakers"), (recordings, "recordings")):
        if len(set(groups)) > 1:
            is_named = any(row.speaker for row in rows)
            return groups, name if is_named else "recordings"
    return list(range(len(rows))), "utterances"


def ratio_interval(errors: Sequence[float], totals: Sequence[float], groups: Sequence[Hashable]) -> list[float] | None:
    """Of an error rate, which is the change from making no errors."""
    counts = list(zip(errors, totals, strict=True))
    interval = jackknife_change_interval([(0, total) for total in totals], counts, groups)
    return interval and [max(0.0, bound) for bound in interval]


def jackknife_change_interval(
    before: Sequence[tuple[float, float]],
    after: Sequence[tuple[float, float]],
    groups: Sequence[Hashable],
    are_rates: bool = True,
) -> list[float] | None:
    """The paired interval of the change in a ratio of sums, from each clip's (numerator, denominator).

    A speaker's errors come together, so whole groups are left out in turn. One group has no spread to measure: None.
    An interval of rates passes 100% only if some clip does.
    """
    from scipy.special import stdtrit

    ids: dict[Hashable, int] = {}
    membership = [ids.setdefault(group, len(ids)) for group in groups]
    if (count := len(ids)) < 2:
        return None

    def ratios(pairs: Sequence[tuple[float, float]]) -> NDArray[np.float64]:
        """Of all groups, then of all but each one."""
        top, bottom = (np.bincount(membership, column) for column in zip(*pairs, strict=True))
        return (top.sum() - np.append(0, top)) / np.maximum(bottom.sum() - np.append(0, bottom), 1)

    change, *without_each = ratios(after) - ratios(before)
    spread = np.var(sorted(without_each))  # sorted, so that the order of the rows does not move the last digit
    margin = stdtrit(count - 1, 0.975) * np.sqrt((count - 1) * spread)
    limit = max(1, *(top / max(bottom, 1) for top, bottom in (*before, *after))) if are_rates else np.inf
    return np.clip([change - margin, change + margin], -limit, limit).tolist()


def resampled_ratios(pairs: ArrayLike, seed: int = 0) -> NDArray[np.float64]:
    """The ratio of the sums of `[N, 2]`, then that of each resample. Equal `N` and `seed` pick the same rows.

    This bootstrap serves the research, whose figures are roots and means of ratios over thousands of examples.
    """
    pairs, random = np.asarray(pairs), np.random.default_rng(seed)
    picks = (np.bincount(random.integers(len(pairs), size=len(pairs)), minlength=len(pairs)) for _ in range(RESAMPLES))
    sums = np.array([pairs.sum(axis=0), *(times @ pairs for times in picks)])
    return sums[:, 0] / np.maximum(sums[:, 1], 1)
