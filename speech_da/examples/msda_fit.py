"""Fits mSDA and a linear classifier on its output: an SVM, or a ridge classifier that trains itself."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence

import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC
from torch import Tensor, nn
from torch.nn import functional as F

from speech_da.batch import Batch
from speech_da.config import Recipe
from speech_da.data.plan import Draw
from speech_da.errors import InputError
from speech_da.examples.heads import balanced
from speech_da.examples.loaders import VectorDataModule
from speech_da.examples.msda import MSDA
from speech_da.training.checkpoints import Choice, hold
from speech_da.training.module import AdaptationModule

_MAX_VALUES = 500_000_000  # in the rows' representations and in the maps, each; 2 GB
_MAX_SELF_TRAINING_ROWS = 15_000  # it holds three matrices of rows by rows; 2.7 GB
_SHARPNESS = 2.0  # logits for a standard deviation of the scores


@torch.no_grad()
def fit_msda(recipe: Recipe, module: AdaptationModule, data: VectorDataModule, choices: Sequence[Choice]) -> None:
    """Each of `choices` picks among the classifiers, each of which counts as a step."""
    encoder, output = module.encoder, module.head.output
    assert isinstance(encoder, MSDA) and isinstance(output, nn.Linear)
    self_trains, (rows, size) = recipe.objectives.self_training.weight, data.train_set.inputs.shape
    if max(rows, size) * encoder.layer_sizes[-1] > _MAX_VALUES:
        raise InputError(
            f"mSDA on {rows:,} rows of {size:,} features is over its limit of {_MAX_VALUES:,} values in memory. "
            "Lower examples.vocabulary, examples.image_size or classifier.msda_layers."
        )
    if self_trains and rows > _MAX_SELF_TRAINING_ROWS:
        raise InputError(
            f"mSDA with self-training takes at most {_MAX_SELF_TRAINING_ROWS:,} rows, and there are {rows:,}. "
            "Use fewer, or another method."
        )
    train = data.train_set[list(map(Draw, range(rows)))]
    encoder.fit(train.inputs[:, 0], recipe.classifier.msda_noise)
    classifiers = [_ridge(recipe, encoder, train)] if self_trains else _svms(recipe, encoder, data)
    dev = [(batch, encoder(batch)) for batch in map(data.dev_set.__getitem__, data.dev_batches)]
    for step, (weights, biases) in enumerate(classifiers, start=1):
        output.weight.copy_(weights)
        output.bias.copy_(biases)
        module.dev_scores = defaultdict(list)
        for batch, encoded in dev:
            encoded.log_probs = module.head.log_probs(encoded)
            module.dev_scores[data.domains[batch.domains[0]]] += module.head.score(encoded, batch)
        hold(choices, module, step)


def _svms(recipe: Recipe, encoder: MSDA, data: VectorDataModule) -> Iterator[tuple[Tensor, Tensor]]:
    """Weights and biases for each of `classifier.svm_costs`."""
    labelled = data.train_set[list(map(Draw, data.train_set.labelled.nonzero()[0].tolist()))]
    hidden = encoder(labelled).hidden[:, 0]
    for cost in recipe.classifier.svm_costs:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # dev judges the result
            svm = LinearSVC(C=cost, tol=1e-2, random_state=recipe.seed).fit(hidden, labelled.targets[:, 0])
        yield torch.from_numpy(svm.coef_), torch.from_numpy(svm.intercept_)


def _ridge(recipe: Recipe, encoder: MSDA, train: Batch) -> tuple[Tensor, Tensor]:
    settings, hidden = recipe.classifier, encoder(train).hidden[:, 0]
    weights, biases = self_trained_ridge(
        hidden, train.targets[:, 0], train.labelled, settings.ridge_penalty, settings.ridge_rounds
    )
    # Two classes share one logistic unit.
    return (weights.diff(dim=0), biases.diff()) if len(biases) == 2 else (weights, biases)


def self_trained_ridge(
    inputs: Tensor, targets: Tensor, labelled: Tensor, penalty: float, rounds: int
) -> tuple[Tensor, Tensor]:
    """From `[N, D]` and class ids `[N]`, read where `labelled`, to weights `[classes, D]` and biases `[classes]`.

    A model with more features than rows can learn any labels by heart, so its answers on its own training rows only
    repeat its mistakes. Each round therefore relabels an unlabelled row by the fit that leaves that row out, which
    ridge regression gives in closed form. `penalty` is in units of the rows' mean squared norm.
    """
    gram = inputs @ inputs.T
    scale = float(gram.diagonal().mean()) or 1.0
    gram += scale  # a constant feature, for the bias
    gram.diagonal().add_(penalty * scale)
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram))

    known = F.one_hot(targets[labelled]).to(inputs.dtype)
    shares = known.mean(dim=0)
    wanted = inputs.new_zeros(len(inputs), len(shares))
    wanted[labelled] = known - shares
    for _ in range(0 if labelled.all() else rounds):
        left_out = (wanted - inverse @ wanted / inverse.diagonal()[:, None])[~labelled]
        left_out -= left_out.mean(dim=0)
        logits = _SHARPNESS * left_out / left_out.std().clamp(min=1e-12)
        wanted[~labelled] = balanced(logits.log_softmax(dim=1), shares).exp() - shares
    duals = inverse @ wanted
    return duals.T @ inputs, scale * duals.sum(dim=0) + shares
