"""Fits mSDA and a linear SVM on its output. Neither takes gradient steps, so no Trainer is involved."""

import warnings
from collections import defaultdict

import torch
from torch import nn

from speech_da.config import Recipe
from speech_da.data import VectorDataModule
from speech_da.data.loaders import PlannedDataModule
from speech_da.data.plan import Draw
from speech_da.errors import InputError
from speech_da.models import MSDA
from speech_da.training.keeper import Keeper
from speech_da.training.module import AdaptationModule

_MAX_VALUES = 500_000_000  # in the rows' representations and in the maps, each; 2 GB


@torch.no_grad()
def fit_msda(recipe: Recipe, module: AdaptationModule, data: PlannedDataModule, keeper: Keeper) -> None:
    """`keeper` chooses among the SVMs of `classifier.svm_costs`, each of which counts as a step."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.svm import LinearSVC

    encoder, output = module.encoder, module.head.output
    assert isinstance(data, VectorDataModule) and isinstance(encoder, MSDA) and isinstance(output, nn.Linear)
    rows, size = data.train_set.inputs.shape
    if max(rows, size) * encoder.layer_sizes[-1] > _MAX_VALUES:
        raise InputError(
            f"mSDA on {rows:,} rows of {size:,} features is over its limit of {_MAX_VALUES:,} values in memory. "
            "Lower examples.vocabulary, examples.image_size or classifier.msda_layers."
        )
    encoder.fit(data.train_set[list(map(Draw, range(rows)))].inputs[:, 0], recipe.classifier.msda_noise)
    labelled = data.train_set[list(map(Draw, data.train_set.labelled.nonzero()[0].tolist()))]
    hidden = encoder(labelled).hidden[:, 0]
    dev = [(batch, encoder(batch)) for batch in map(data.dev_set.__getitem__, data.dev_batches)]
    for step, cost in enumerate(recipe.classifier.svm_costs, start=1):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # dev judges the result
            svm = LinearSVC(C=cost, tol=1e-2, random_state=recipe.seed).fit(hidden, labelled.targets[:, 0])
        output.weight.copy_(torch.from_numpy(svm.coef_))
        output.bias.copy_(torch.from_numpy(svm.intercept_))
        module.dev_scores = defaultdict(list)
        for batch, encoded in dev:
            encoded.log_probs = module.head.log_probs(encoded)
            module.dev_scores[data.domains[batch.domains[0]]] += module.head.score(encoded, batch)
        keeper.consider(module, step)
