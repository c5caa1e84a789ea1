"""The DAuto paper's encoder for images and texts."""

from collections.abc import Sequence
from itertools import pairwise

from torch import nn
from torch.nn import functional as F

from speech_da.batch import Batch, Encoded
from speech_da.models.row_random import RowRandom


class MLP(nn.Module):
    """Fully connected ReLU layers. `layer_sizes` holds the width of each of `Encoded.layers`."""

    def __init__(
        self, input_size: int, hidden_sizes: Sequence[int], dropout: float = 0.0, input_dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.layer_sizes, self.reconstruction_size = tuple(hidden_sizes), input_size
        self.dropout, self.input_dropout = dropout, input_dropout
        self.linears = nn.ModuleList(nn.Linear(*sizes) for sizes in pairwise([input_size, *hidden_sizes]))

    def forward(self, batch: Batch) -> Encoded:
        """`[B, 1, D]` to `[B, 1, H]`. The reconstruction target is the input before its dropout."""
        random = RowRandom(batch) if self.training and (self.dropout or self.input_dropout) else None
        hidden = random.dropout(batch.inputs, self.input_dropout) if random else batch.inputs
        layers = []
        for linear in self.linears:
            layers.append(F.relu(linear(hidden)))
            hidden = random.dropout(layers[-1], self.dropout) if random else layers[-1]
        return Encoded(hidden, batch.lengths, batch.inputs, layers)
