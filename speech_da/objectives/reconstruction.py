"""DAuto's decoder: the marginal likelihood of the input under a kernel density estimate."""

from typing import Literal

import torch
from torch import nn
from torch.nn import functional as F

from speech_da.batch import Batch, Encoded
from speech_da.objective import Loss, Objective

_DISTANCES = {"gaussian": F.mse_loss, "laplacian": F.l1_loss}


class Reconstruction(Objective):
    """Rebuilds `Encoded.reconstruction_target` on every valid frame of every domain. `weight` is lambda.

    The Gaussian kernel gives squared error and the Laplacian absolute error, counted per target value.
    """

    pretrains = True

    def __init__(
        self,
        input_size: int,
        target_size: int,
        weight: float = 1.0,
        kernel: Literal["gaussian", "laplacian"] = "gaussian",
        layer: int | None = None,
    ) -> None:
        super().__init__(weight)
        self.distance, self.layer = _DISTANCES[kernel], layer
        self.decoder = nn.Linear(input_size, target_size)

    def forward(self, encoded: Encoded, batch: Batch) -> Loss:
        if encoded.reconstruction_target is None:
            raise ValueError("Reconstruction needs an encoder that sets Encoded.reconstruction_target.")
        valid = encoded.valid
        target = encoded.reconstruction_target[valid].detach().float()
        total = self.distance(self.decoder(encoded.layer(self.layer)[valid]).float(), target, reduction="sum")
        count = torch.full_like(total, target.numel())
        return Loss(total, count, {"reconstruction_loss": (total, count)})
