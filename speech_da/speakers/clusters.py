"""From the prints of short clips to the voices among them."""

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fcluster, linkage

from speech_da.speakers.encoder import Prints

Sums = NDArray[np.float64]  # `[voices, SIZE]`: prints, each times its seconds
Seconds = NDArray[np.float64]

SAME_VOICE = 0.89
_NOISE_SECONDS = 0.9  # a print of this length is half voice and half chance
_CLEAR_SECONDS, _LEAST_SECONDS = 1.2, 4.0  # of a clip that helps to find the voices, and of a voice
_PLAIN_SECONDS = 20.0  # are a voice in a recording of any length
_MOST_CLIPS, _CLIPS_A_SEED = 3000, 3


def unit(vectors: NDArray[np.floating]) -> Sums:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-9)


def likeness(one: Sums, seconds: Seconds, other: Sums, other_seconds: Seconds) -> NDArray[np.float64]:
    """`[one, other]`: the cosine that two voices would have, were each heard for long."""
    trust, other_trust = (np.sqrt(each / (each + _NOISE_SECONDS)) for each in (seconds, other_seconds))
    return (unit(one) / trust[:, None]) @ (unit(other) / other_trust[:, None]).T


def voices_among(
    prints: Prints, seconds: Seconds, count: int | None = None, same: float = SAME_VOICE, least_share: float = 0.01
) -> Sums:
    """`[voices, SIZE]`, each of length 1: `count` of them, or as many as differ by a `likeness` under `same`.

    In a long recording, laughs and coughs add up, so a voice needs `least_share` of the speech.
    """
    clear = np.flatnonzero(seconds >= _CLEAR_SECONDS)
    if len(clear) < _CLIPS_A_SEED * (count or 1):
        clear = np.argsort(-seconds)[: _CLIPS_A_SEED * (count or 1)]
    clear = clear[:: -(-len(clear) // _MOST_CLIPS)]
    prints, seconds = prints[clear], seconds[clear]
    if len(prints) <= (count or 1):
        return unit(prints)
    seeds = max(len(prints) // _CLIPS_A_SEED, (count or 1) + 1)
    labels = fcluster(linkage(prints, "ward"), seeds, "maxclust")
    least = min(_PLAIN_SECONDS, max(_LEAST_SECONDS, least_share * seconds.sum()))
    for _ in range(3):
        sums = _merged(*summed(prints, seconds, labels), count, same, least)
        labels = np.argmax(prints @ unit(sums).T, axis=1)
    return unit(sums)


def summed(prints: Prints, seconds: Seconds, labels: NDArray[np.integer]) -> tuple[Sums, Seconds]:
    """For each label, in order."""
    weights = (labels == np.unique(labels)[:, None]) * seconds
    return weights @ prints, weights.sum(axis=1)


def _merged(sums: Sums, seconds: Seconds, count: int | None, same: float, least: float) -> Sums:
    """Joins the most alike until none is the same, and drops the scraps. Then it goes on to `count`."""
    while len(sums) > (count or 1):
        alike = likeness(sums, seconds, sums, seconds)
        np.fill_diagonal(alike, -1)
        one, other = np.unravel_index(alike.argmax(), alike.shape)
        if alike[one, other] < same and seconds.min() < least:
            other = seconds.argmin()
        elif alike[one, other] >= same or count:
            sums[one], seconds[one] = sums[one] + sums[other], seconds[one] + seconds[other]
        else:
            break
        sums, seconds = np.delete(sums, other, axis=0), np.delete(seconds, other)
    return sums
