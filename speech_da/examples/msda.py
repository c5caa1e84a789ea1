"""Marginalised stacked denoising autoencoders (Chen et al. 2012), and a linear classifier on their output."""

import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence

import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC
from torch import Tensor, nn
from torch.nn import functional as F

from speech_da.batch import Batch, Encoded
from speech_da.config import Recipe
from speech_da.data.plan import Draw
from speech_da.errors import InputError
from speech_da.examples.ridge import self_trained_ridge
from speech_da.examples.vectors import VectorDataModule
from speech_da.training.checkpoints import Choice, hold
from speech_da.training.module import AdaptationModule

_RIDGE = 1e-5
_MAX_VALUES = 500_000_000  # in the rows' representations and in the maps, each; 2 GB
_MAX_SELF_TRAINING_ROWS = 15_000  # it holds three matrices of rows by rows; 2.7 GB


class MSDA(nn.Module):
    """The input beside each layer's output. It is fitted in closed form, and learns nothing by gradient."""

    maps: Tensor  # [layers, D + 1, D]; the last row is the bias

    def __init__(self, input_size: int, layers: int = 1) -> None:
        super().__init__()
        self.layer_sizes = ((layers + 1) * input_size,)
        self.register_buffer("maps", torch.zeros(layers, input_size + 1, input_size))

    def fit(self, inputs: Tensor, noise: float) -> None:
        """From unlabelled `[N, D]`, each value of which is set to zero with probability `noise`."""
        for layer, weights in enumerate(self.maps):
            inputs = _apply(self.maps[layer - 1], inputs) if layer else inputs
            weights.copy_(_denoiser(inputs, noise))

    def forward(self, batch: Batch) -> Encoded:
        """`[B, 1, D]` to `[B, 1, (layers + 1) * D]`."""
        levels = [batch.inputs]
        for weights in self.maps:
            levels.append(_apply(weights, levels[-1]))
        hidden = torch.cat(levels, dim=2)
        return Encoded(hidden, batch.lengths, layers=[hidden])


def _apply(weights: Tensor, inputs: Tensor) -> Tensor:
    return torch.tanh(inputs @ weights[:-1] + weights[-1])


def _denoiser(inputs: Tensor, noise: float) -> Tensor:
    """The linear map with the least expected squared error over all corruptions: `E[Q]^-1 E[P]`."""
    biased = F.pad(inputs, (0, 1), value=1)
    scatter = biased.T @ biased
    survives = F.pad(inputs.new_full(inputs.shape[1:], 1 - noise), (0, 1), value=1)
    corrupted = scatter * survives * survives[:, None]
    corrupted.diagonal().copy_(survives * scatter.diagonal() + _RIDGE)
    return torch.linalg.solve(corrupted, scatter[:, :-1] * survives[:, None])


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
