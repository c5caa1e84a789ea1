"""Marginalised stacked denoising autoencoders (Chen et al. 2012)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from speech_da.batch import Batch, Encoded

_RIDGE = 1e-5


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
