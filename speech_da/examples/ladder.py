"""A Ladder network: its encoder, and its decoder with the denoising cost (Rasmus et al. 2015, algorithm 2)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from speech_da.batch import Batch, Encoded
from speech_da.models.row_random import RowRandom
from speech_da.objective import Loss, Objective

EPSILON = 1e-5  # under each square root of a variance


@dataclass
class LadderEncoded(Encoded):
    """In training, each sequence has a `[B, width]` tensor for every level, from the input up to the output."""

    noisy: Sequence[Tensor] = ()  # normalised, with noise
    clean: Sequence[Tensor] = ()  # normalised
    unnormalised: Sequence[Tensor] = ()  # the clean pass, from the first layer up


class LadderEncoder(nn.Module):
    """Batch-normalised ReLU layers and the output layer, run with Gaussian noise at every level and without.

    The output layer is a rung of the ladder, so `Encoded.hidden` holds logits: the noisy pass's in training.
    Batch statistics are each device's own.
    """

    def __init__(
        self, input_size: int, hidden_sizes: Sequence[int], outputs: int, noise: float = 0.3, input_dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.layer_sizes, self.widths = tuple(hidden_sizes), (input_size, *hidden_sizes, outputs)
        self.noise, self.input_dropout = noise, input_dropout
        self.linears = nn.ModuleList(nn.Linear(*sizes, bias=False) for sizes in pairwise(self.widths))
        self.norms = nn.ModuleList(nn.BatchNorm1d(width, EPSILON, affine=False) for width in self.widths[1:])
        self.shifts = nn.ParameterList(torch.zeros(width) for width in self.widths[1:])
        self.scale = nn.Parameter(torch.ones(outputs))  # under a ReLU, the next layer's weights do this job

    def forward(self, batch: Batch) -> Encoded:
        """`[B, 1, D]` to logits `[B, 1, outputs]`."""
        inputs = batch.inputs[:, 0]
        unnormalised, clean, (*layers, logits) = self._climb(inputs, lambda level, x: self.norms[level](x))
        hidden = [layer[:, None] for layer in layers]
        if not self.training:
            return Encoded(logits[:, None], batch.lengths, layers=hidden)
        random = RowRandom(batch)

        def corrupt(values: Tensor) -> Tensor:
            return values + self.noise * random.normal(values.shape[1])

        corrupted = corrupt(random.dropout(batch.inputs, self.input_dropout)[:, 0])
        _, noisy, (*_, logits) = self._climb(corrupted, lambda _, x: corrupt(standardise(x)))
        return LadderEncoded(
            logits[:, None], batch.lengths, layers=hidden, noisy=noisy, clean=clean, unnormalised=unnormalised
        )

    def _climb(
        self, inputs: Tensor, normalise: Callable[[int, Tensor], Tensor]
    ) -> tuple[list[Tensor], list[Tensor], list[Tensor]]:
        """Each layer before and after `normalise`, and its activation. The second list starts with `inputs`."""
        before, after, activations = [], [inputs], [inputs]
        for level, linear in enumerate(self.linears):
            before.append(linear(activations[-1]).float())
            after.append(normalise(level, before[-1]))
            shifted = after[-1] + self.shifts[level]
            activations.append(F.relu(shifted) if level < len(self.layer_sizes) else self.scale * shifted)
        return before, after, activations[1:]


def standardise(values: Tensor, like: Tensor | None = None) -> Tensor:
    """`[B, width]`, less the batch mean of `like` (or its own) and over its standard deviation."""
    variance, mean = torch.var_mean(values if like is None else like, dim=0, correction=0)
    return (values - mean) * (variance + EPSILON).rsqrt()


class Combinator(nn.Module):
    """Denoises each unit as a Gaussian whose mean and precision the signal from above sets (their equation 2)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.tensor([0.0, 1, 0, 0, 0])[None, :, None].repeat(2, 1, width))

    def forward(self, noisy: Tensor, above: Tensor) -> Tensor:
        """`[B, width]` twice, to `[B, width]`."""
        mean, trust = (a[0] * torch.sigmoid(a[1] * above + a[2]) + a[3] * above + a[4] for a in self.weights)
        return (noisy - mean) * trust + mean


class Ladder(Objective):
    """Rebuilds every clean level of a `LadderEncoder` from its noisy pass, from the top down.

    `costs` weighs each level's mean squared error, from the input up. The last one serves all higher levels.
    """

    pretrains = True

    def __init__(self, widths: Sequence[int], costs: Sequence[float], weight: float = 1.0) -> None:
        super().__init__(weight)
        self.costs = [costs[min(level, len(costs) - 1)] for level in range(len(widths))]
        self.linears = nn.ModuleList(nn.Linear(upper, lower, bias=False) for lower, upper in pairwise(widths))
        self.combinators = nn.ModuleList(Combinator(width) for width in widths)

    def forward(self, encoded: Encoded, batch: Batch) -> Loss:
        if not isinstance(encoded, LadderEncoded):
            raise ValueError("Ladder needs a LadderEncoder in training mode.")
        logits = encoded.hidden[:, 0].float()
        above = logits.softmax(dim=1) if logits.shape[1] > 1 else logits.sigmoid()
        total = logits.new_zeros(())
        for level in reversed(range(len(self.costs))):
            denoised = self.combinators[level](encoded.noisy[level], standardise(above))
            estimate = standardise(denoised, like=encoded.unnormalised[level - 1]) if level else denoised
            total = total + self.costs[level] * len(logits) * F.mse_loss(estimate, encoded.clean[level])
            if level:
                above = self.linears[level - 1](denoised).float()
        count = torch.full_like(total, len(logits))
        return Loss(total, count, {"ladder_loss": (total, count)})
