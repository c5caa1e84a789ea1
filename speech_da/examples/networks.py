"""The DAuto paper's encoder for images and texts, and the choice between it and the baselines'."""

from collections.abc import Sequence
from itertools import pairwise

from torch import nn
from torch.nn import functional as F

from speech_da.batch import Batch, Encoded
from speech_da.config import Recipe
from speech_da.examples.heads import ClassifierHead, RegressionHead, output_units
from speech_da.examples.ladder import LadderEncoder
from speech_da.examples.msda import MSDA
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


def build_network(
    recipe: Recipe, size: int, classes: int
) -> tuple[MLP | LadderEncoder | MSDA, ClassifierHead | RegressionHead]:
    """An encoder for vectors of `size`, and its head. Without `classes`, it predicts numbers."""
    settings = recipe.classifier
    encoder: MLP | MSDA
    if settings.network == "ladder":
        widths = (size, settings.hidden_sizes, output_units(classes))
        return LadderEncoder(*widths, settings.ladder_noise, settings.input_dropout), ClassifierHead(None, classes)
    if settings.network == "msda":
        encoder = MSDA(size, settings.msda_layers)
    else:
        encoder = MLP(size, settings.hidden_sizes, settings.dropout, settings.input_dropout)
    width = encoder.layer_sizes[-1]
    return encoder, ClassifierHead(width, classes) if classes else RegressionHead(width)
