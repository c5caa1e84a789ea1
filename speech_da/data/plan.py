"""Which rows make up each batch: one seeded plan that every rank derives for itself."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

SCORING_SECONDS = 120.0  # of audio in a batch, with its padding
_BUCKETS = 16  # a power of two, so that a small pool can merge neighbours


class Draw(NamedTuple):
    """A row of the data set, and the seed of its augmentation (None for no augmentation).

    With `batch_seed`, all rows of a batch are played at one speed.
    """

    row: int
    seed: int | None = None
    batch_seed: int | None = None


class Pool(NamedTuple):
    """Rows that supply `batch_size` of one batch in `every`, from `first_batch` on."""

    rows: Sequence[int]
    batch_size: int
    first_batch: int = 0
    every: int = 1


class BatchPlan:
    """An endless sequence of batches, any of which can be computed without those before it.

    Each pool is sorted by duration and cut into buckets of equal size. A batch takes the same quantile of
    every pool, so its clips are alike in length, and each bucket is read in shuffled passes. A pool's
    draws do not depend on the pools after it: every method sees the same source clips, augmented alike.
    Rows without `durations` make one bucket.
    """

    def __init__(self, pools: Sequence[Pool], durations: Sequence[float] | None, seed: int) -> None:
        self.pools, self._seed = pools, seed
        self._buckets = [_cut_into_buckets(pool, durations) for pool in pools]
        self._shuffled: dict[tuple[int, int], tuple[int, NDArray[np.int64]]] = {}

    def batch(self, index: int, rank: int = 0, world_size: int = 1) -> list[Draw]:
        """One rank's share of batch `index`. The shares together are the same for any `world_size`."""
        draws = []
        for number, (pool, buckets) in enumerate(zip(self.pools, self._buckets, strict=True)):
            if index < pool.first_batch or index % pool.every:
                continue
            cycle, position = divmod(index // pool.every, _BUCKETS)
            quantile = int(self._random(0, cycle).permutation(_BUCKETS)[position])
            merged = _BUCKETS // len(buckets)
            bucket, turn = divmod(quantile, merged)
            start = (cycle * merged + turn) * pool.batch_size
            seeds = self._random(1, number, index).integers(2**62, size=pool.batch_size)
            for slot in range(rank, pool.batch_size, world_size):
                draws.append(Draw(self._row(number, bucket, start + slot), int(seeds[slot])))
        return draws

    def _row(self, pool: int, bucket: int, position: int) -> int:
        rows = self._buckets[pool][bucket]
        sweep, offset = divmod(position, len(rows))
        cached = self._shuffled.get((pool, bucket))
        if cached is None or cached[0] != sweep:
            cached = self._shuffled[pool, bucket] = (sweep, self._random(2, pool, bucket, sweep).permutation(rows))
        return int(cached[1][offset])

    def _random(self, *key: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self._seed, spawn_key=key))


class MatchedPlan(BatchPlan):
    """Batches with almost no padding: every pool gives rows near one duration, and all are played at one speed.

    That duration is a random row's of the first pool. So the other pools are heard with the first one's spread of
    lengths, and rows are drawn independently for each batch, not in passes.
    """

    def __init__(self, pools: Sequence[Pool], durations: Sequence[float], seed: int) -> None:
        super().__init__(pools, durations, seed)
        self._sorted = [np.concatenate(buckets) for buckets in self._buckets]
        self._durations = [np.asarray(durations)[rows] for rows in self._sorted]

    def batch(self, index: int, rank: int = 0, world_size: int = 1) -> list[Draw]:
        cycle, position = divmod(index, _BUCKETS)
        shared = self._random(3, index)
        quantile = (self._random(0, cycle).permutation(_BUCKETS)[position] + shared.random()) / _BUCKETS
        duration, batch_seed = self._durations[0][int(quantile * len(self._sorted[0]))], int(shared.integers(2**62))
        draws = []
        for number, (pool, rows, durations) in enumerate(zip(self.pools, self._sorted, self._durations, strict=True)):
            if index < pool.first_batch or index % pool.every:
                continue
            random = self._random(1, number, index)
            # Any of the rows that tie for the duration, or a corpus of equal clips would give only its first few.
            middle = random.integers(durations.searchsorted(duration), durations.searchsorted(duration, "right") + 1)
            width = pool.batch_size + 1 + pool.batch_size // 4  # a few to spare, so that batches vary
            first = max(0, min(middle - width // 2, len(rows) - width))
            near = np.resize(random.permutation(rows[first : first + width]), pool.batch_size)
            seeds = random.integers(2**62, size=pool.batch_size)
            draws += [Draw(int(near[i]), int(seeds[i]), batch_seed) for i in range(rank, pool.batch_size, world_size)]
        return draws


def batches_by_duration(durations: Sequence[float], max_seconds: float = SCORING_SECONDS) -> list[list[Draw]]:
    """Every row once, for scoring, in batches of at most `max_seconds` with their padding."""
    batches: list[list[Draw]] = []
    for row in sorted(range(len(durations)), key=durations.__getitem__):
        if not batches or (len(batches[-1]) + 1) * durations[row] > max_seconds:
            batches.append([])
        batches[-1].append(Draw(row))
    return batches


def _cut_into_buckets(pool: Pool, durations: Sequence[float] | None) -> list[NDArray[np.int64]]:
    if durations is None:
        return [np.array(pool.rows)]
    count = _BUCKETS
    while count > 1 and len(pool.rows) < 2 * count * pool.batch_size:  # or batches would hardly vary
        count //= 2
    return np.array_split(np.array(sorted(pool.rows, key=durations.__getitem__)), count)
