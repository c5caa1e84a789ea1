"""The decoder of a Ladder network, and its denoising cost (Rasmus et al. 2015, algorithm 2)."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from speech_da.batch import Batch, Encoded
from speech_da.models.ladder import LadderEncoded, standardise
from speech_da.objective import Loss, Objective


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
