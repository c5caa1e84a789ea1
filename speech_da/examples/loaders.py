"""The Lightning data module for images and texts."""

import hashlib
from collections.abc import Mapping

import numpy as np
from scipy import sparse

from speech_da.config import Recipe
from speech_da.data.loaders import PlannedDataModule, spans, unlabelled_name
from speech_da.data.plan import BatchPlan, Pool
from speech_da.examples.vectors import VectorDataset, Vectors, scoring_batches
from speech_da.training.fit import ENDLESS

ByDomain = Mapping[str, Vectors]


class VectorDataModule(PlannedDataModule):
    """Batches of labelled `source` rows and unlabelled `target` rows, and `dev` rows, each by domain.

    The target's labels are dropped on construction, so they cannot reach a loss.
    """

    def __init__(self, recipe: Recipe, source: ByDomain, target: ByDomain, dev: ByDomain) -> None:
        target = {unlabelled_name(name, source): Vectors(rows.inputs) for name, rows in target.items()}
        self.domains, data = tuple(dict.fromkeys([*source, *target, *dev])), recipe.data
        self.labelled_dev = tuple(name for name, rows in dev.items() if rows.targets is not None)
        train_set, dev_set = (
            VectorDataset([(rows, self.domains.index(name)) for name, rows in by_domain.items()])
            for by_domain in ({**source, **target}, dev)
        )
        labelled, rest = spans(sum(v.inputs.shape[0] for v in part.values()) for part in (source, target))
        pools = [Pool(labelled, data.batch_size)]
        if target:
            pools.append(Pool(rest, data.target_batch_size or data.batch_size, recipe.source_only_batches))
        dev_batches = [b for span in spans(v.inputs.shape[0] for v in dev.values()) for b in scoring_batches(span)]
        super().__init__(train_set, BatchPlan(pools, None, recipe.seed), dev_set, dev_batches, data.workers, ENDLESS)

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for rows in (self.train_set, self.dev_set):
            parts = [rows.inputs.indices, rows.inputs.data] if sparse.issparse(rows.inputs) else [rows.inputs]
            for part in (*parts, rows.targets, rows.domains):
                digest.update(np.ascontiguousarray(part).tobytes())
        return digest.hexdigest()
