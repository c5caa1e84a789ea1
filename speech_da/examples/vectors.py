"""Batches of images and texts, once they are vectors."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch.utils.data import Dataset

from speech_da.batch import Batch
from speech_da.data.plan import Draw
from speech_da.examples.rows import Matrix, stack

SCORING_ROWS = 1024  # in a batch


class Vectors(NamedTuple):
    """`inputs` is `[N, D]`, dense or sparse. `targets` is `[N]`: integer class ids, numbers, or None."""

    inputs: Matrix
    targets: Any = None


class VectorDataset(Dataset[Batch]):
    """Maps a list of draws to a `Batch` of sequences of length 1. `parts` pairs rows with their domain id."""

    def __init__(self, parts: Sequence[tuple[Vectors, int]]) -> None:
        sizes = [vectors.inputs.shape[0] for vectors, _ in parts]
        self.inputs = stack([vectors.inputs for vectors, _ in parts]).astype(np.float32)
        self.domains = np.repeat([domain for _, domain in parts], sizes)
        self.labelled = np.repeat([vectors.targets is not None for vectors, _ in parts], sizes)
        targets = [np.zeros(v.inputs.shape[0], np.int64) if v.targets is None else v.targets for v, _ in parts]
        self.targets = np.concatenate(targets)

    def __getitem__(self, draws: Sequence[Draw]) -> Batch:
        rows = np.array([draw.row for draw in draws])
        inputs, labelled = self.inputs[rows], torch.from_numpy(self.labelled[rows])
        return Batch(
            inputs=torch.from_numpy(inputs.toarray() if sparse.issparse(inputs) else inputs)[:, None],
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
