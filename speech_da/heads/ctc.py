"""The CTC output layer, its loss and greedy decoding."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from speech_da.batch import Batch, Encoded, length_mask
from speech_da.objective import Loss, TaskHead
from speech_da.text import Vocabulary
from speech_da.text.scoring import Score, error_rates, score_transcript


class CTCHead(TaskHead):
    """Optimises nats per label on the labelled rows, and reports nats per utterance."""

    def __init__(self, input_size: int, vocabulary: Vocabulary | None = None, weight: float = 1.0) -> None:
        super().__init__(weight)
        self.vocabulary = vocabulary or Vocabulary()
        self.output = nn.Linear(input_size, len(self.vocabulary))

    def log_probs(self, encoded: Encoded) -> Tensor:
        return self.output(encoded.hidden).float().log_softmax(dim=2)

    def forward(self, encoded: Encoded, batch: Batch) -> Loss:
        assert encoded.log_probs is not None
        labelled = batch.labelled
        total = self._nats(encoded, batch, labelled).sum()
        valid = encoded.valid
        blanks = ((encoded.log_probs.argmax(dim=2) == self.vocabulary.blank) & valid).sum(dim=1)
        diagnostics = {
            "ctc_loss": (total, labelled.sum()),
            "source_blank_rate": (blanks[labelled].sum(), encoded.lengths[labelled].sum()),
            "target_blank_rate": (blanks[~labelled].sum(), encoded.lengths[~labelled].sum()),
        }
        # An empty transcript counts as one label, so that a batch of silence still has a mean.
        return Loss(total, batch.target_lengths[labelled].clamp(min=1).sum(), diagnostics)

    def transcripts(self, encoded: Encoded) -> list[str]:
        """The likeliest symbol on each frame, with repeats merged and blanks removed."""
        assert encoded.log_probs is not None
        paths = encoded.log_probs.argmax(dim=2).cpu()
        return [
            self.vocabulary.decode(path[:length].unique_consecutive().tolist())
            for path, length in zip(paths, encoded.lengths.tolist(), strict=True)
        ]

    def score(self, encoded: Encoded, batch: Batch) -> list[Score]:
        references = batch.references or [
            self.vocabulary.decode(labels[:length].tolist())
            for labels, length in zip(batch.targets, batch.target_lengths, strict=True)
        ]
        nats = self._nats(encoded, batch, batch.labelled).tolist()
        rows = zip(references, self.transcripts(encoded), nats, strict=True)
        return [score_transcript(*row, normaliser="spoken", can_write=self.vocabulary.can_write) for row in rows]

    def metrics(self, scores: Sequence[Score]) -> dict[str, float]:
        return error_rates(scores)

    def _nats(self, encoded: Encoded, batch: Batch, rows: Tensor) -> Tensor:
        """Each chosen row's loss. It is infinite for a clip too short for its text, so that none hides."""
        assert encoded.log_probs is not None
        log_probs = encoded.log_probs[rows]
        if not len(log_probs):
            return log_probs.sum(dim=(1, 2))  # empty, but keeps the layer in the graph for DDP
        targets, lengths, frames = batch.targets[rows], batch.target_lengths[rows], encoded.lengths[rows]
        # The loss would allocate frames x labels even for a text that cannot fit, so such a text is left out of it.
        too_long = lengths > frames
        targets, lengths = targets[:, : log_probs.shape[1]], lengths.masked_fill(too_long, 0)
        loss = partial(_ctc_loss, log_probs.transpose(0, 1), blank=self.vocabulary.blank, reduction="none")
        nats = loss(targets, frames, lengths)
        if not self.vocabulary.may_close_with_space:
            return nats.masked_fill(too_long, math.inf)
        closed = F.pad(targets, (0, 1)).scatter(1, lengths[:, None], self.vocabulary.symbols.index(" "))
        repeats = ((closed[:, 1:] == closed[:, :-1]) & length_mask(lengths, targets.shape[1])).sum(dim=1)
        fits = frames > lengths + repeats
        closed_nats = loss(closed, frames, lengths + 1, zero_infinity=True).masked_fill(~fits, math.inf)
        return -torch.logaddexp(-nats, -closed_nats).masked_fill(too_long, -math.inf)


def _ctc_loss(log_probs: Tensor, *labels_and_lengths: Tensor, **options: Any) -> Tensor:
    """Only the newest PyTorch has this loss on MPS, so there the CPU computes it."""
    place = "cpu" if log_probs.is_mps else log_probs.device
    inputs: list[Any] = [tensor.to(place) for tensor in (log_probs, *labels_and_lengths)]
    return F.ctc_loss(*inputs, **options).to(log_probs.device)
