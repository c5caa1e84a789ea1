"""The Lightning data module for images and texts, once they are vectors."""

import hashlib
from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch.utils.data import Dataset

from speech_da.batch import Batch
from speech_da.data.loaders import PlannedDataModule, unlabelled_name
from speech_da.data.plan import BatchPlan, Draw, Pool
from speech_da.examples.rows import Matrix, dense, stack

SCORING_ROWS = 1024  # in a batch


class Vectors(NamedTuple):
    """`inputs` is `[N, D]`, dense or sparse. `targets` is `[N]`: integer class ids, numbers, or None."""

    inputs: Matrix
    targets: Any = None

    @property
    def rows(self) -> int:
        return self.inputs.shape[0]


class VectorDataset(Dataset[Batch]):
    """Maps a list of draws to a `Batch` of sequences of length 1. `parts` pairs rows with their domain id."""

    def __init__(self, parts: Sequence[tuple[Vectors, int]]) -> None:
        sizes = [vectors.rows for vectors, _ in parts]
        self.inputs = stack([vectors.inputs for vectors, _ in parts] or [np.zeros((0, 0))]).astype(np.float32)
        self.domains = np.repeat([domain for _, domain in parts], sizes)
        self.labelled = np.repeat([vectors.targets is not None for vectors, _ in parts], sizes)
        targets = [np.zeros(v.rows, np.int64) if v.targets is None else v.targets for v, _ in parts]
        self.targets = np.concatenate(targets or [[]])

    def __getitem__(self, draws: Sequence[Draw]) -> Batch:
        rows = np.array([draw.row for draw in draws])
        labelled = torch.from_numpy(self.labelled[rows])
        return Batch(
            inputs=torch.from_numpy(dense(self.inputs[rows]))[:, None],
            lengths=torch.ones(len(rows), dtype=torch.long),
            domains=torch.from_numpy(self.domains[rows]),
            labelled=labelled,
            targets=torch.from_numpy(self.targets[rows])[:, None],
            target_lengths=labelled.long(),
            names=[f"row {draw.row + 1}" for draw in draws],
            seeds=[draw.seed for draw in draws if draw.seed is not None],
        )


def scoring_batches(rows: range) -> list[list[Draw]]:
    return [list(map(Draw, rows[start : start + SCORING_ROWS])) for start in range(0, len(rows), SCORING_ROWS)]


class VectorDataModule(PlannedDataModule):
    """Batches of labelled `source` rows and unlabelled `target` rows, and `dev` rows, each by domain.

    The target's labels are dropped on construction, so they cannot reach a loss.
    """

    def __init__(
        self,
        source: Mapping[str, Vectors],
        target: Mapping[str, Vectors] | None = None,
        dev: Mapping[str, Vectors] | None = None,
        *,
        batch_size: int = 64,
        target_batch_size: int | None = None,
        source_only_batches: int = 0,
        workers: int = 0,
        batches_per_epoch: int | None = None,
        seed: int = 0,
    ) -> None:
        target = {unlabelled_name(name, source): Vectors(rows.inputs) for name, rows in (target or {}).items()}
        dev = dev or {}
        self.domains = tuple(dict.fromkeys([*source, *target, *dev]))
        self.labelled_dev = tuple(name for name, rows in dev.items() if rows.targets is not None)
        self.train_set, self.dev_set = (
            VectorDataset([(rows, self.domains.index(name)) for name, rows in by_domain.items()])
            for by_domain in ({**source, **target}, dev)
        )
        labelled = sum(rows.rows for rows in source.values())
        pools = [Pool(range(labelled), batch_size)]
        if target:
            rest = range(labelled, len(self.train_set.domains))
            pools.append(Pool(rest, target_batch_size or batch_size, source_only_batches))
        starts = accumulate((rows.rows for rows in dev.values()), initial=0)
        spans = [range(start, start + rows.rows) for start, rows in zip(starts, dev.values(), strict=False)]
        self.dev_batches = [draws for span in spans for draws in scoring_batches(span)]
        super().__init__(
            self.train_set, BatchPlan(pools, None, seed), self.dev_set, self.dev_batches, workers, batches_per_epoch
        )

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for rows in (self.train_set, self.dev_set):
            parts = [rows.inputs.indices, rows.inputs.data] if sparse.issparse(rows.inputs) else [rows.inputs]
            for part in (*parts, rows.targets, rows.domains):
                digest.update(np.ascontiguousarray(part).tobytes())
        return digest.hexdigest()
