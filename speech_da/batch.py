"""What passes between data, encoder and objectives. Nothing here is particular to speech."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence


class Voice(NamedTuple):
    """Who is speaking, as far as that is known."""

    accent: str | None = None
    speaker: str | None = None


@dataclass
class Batch:
    """`B` rows from any mix of domains. An unlabelled row has no targets to leak."""

    inputs: Tensor  # [B, S, ...], zero past each row's length; [B, samples] for speech
    lengths: Tensor  # [B]
    domains: Tensor  # [B], ids from 0
    labelled: Tensor  # [B], bool
    targets: Tensor  # [B, L], label ids, padded
    target_lengths: Tensor  # [B], 0 where unlabelled
    names: Sequence[str] = ()  # unique for each row of a data set; used in messages
    references: Sequence[str] = ()  # transcripts as written, for scoring only
    seeds: Sequence[int] = ()  # each row's random draws, so that they do not depend on its batch
    clean_inputs: Sequence[Tensor] = ()  # each row's [S, ...] before the loader augmented it, if it did
    features: Tensor | None = None  # [B, T, C], a frozen front end's output for `inputs`, if already computed
    voices: Sequence[Voice] = ()  # for a model with weights for each accent

    @classmethod
    def from_rows(
        cls,
        inputs: Sequence[Tensor],
        targets: Sequence[Sequence[int] | None] | None = None,
        domains: Sequence[int] | None = None,
    ) -> "Batch":
        """Pad `[S, ...]` rows into a batch. A target of None marks an unlabelled row."""
        return cls(
            inputs=pad_sequence(list(inputs), batch_first=True),
            lengths=torch.tensor([len(row) for row in inputs]),
            domains=torch.tensor(domains or [0] * len(inputs)),
            **_padded_targets(targets or [None] * len(inputs)),
        )

    def with_targets(self, targets: Sequence[Sequence[int] | None]) -> "Batch":
        """The same rows with other labels."""
        return replace(self, **_padded_targets(targets)).to(self.inputs.device)

    def clean(self, rows: Sequence[int], features: Tensor | None = None) -> "Batch":
        """Some rows, unlabelled and unaugmented. `features` are those of `inputs`, and are kept if they fit."""
        inputs = [
            self.clean_inputs[row] if self.clean_inputs else self.inputs[row, : self.lengths[row]] for row in rows
        ]
        batch = Batch.from_rows(inputs, domains=self.domains[list(rows)].tolist())
        batch.voices = self.voices_of(rows)
        if features is not None and not self.clean_inputs:
            batch.features = features[list(rows)]
        return batch.to(self.inputs.device)

    def voices_of(self, rows: Sequence[int]) -> list[Voice]:
        return [self.voices[row] for row in rows if self.voices]

    def to(self, device: torch.device) -> "Batch":
        moved: dict[str, Any] = {
            name: value.to(device) for name, value in vars(self).items() if isinstance(value, Tensor)
        }
        return replace(self, **moved)


@dataclass
class Encoded:
    """An encoder's output for a batch. A vector is a sequence of length 1."""

    hidden: Tensor  # [B, T, H]; frames past a row's length hold anything
    lengths: Tensor  # [B]
    reconstruction_target: Tensor | None = None  # [B, T, R]
    layers: Sequence[Tensor] = ()  # [B, T, H_i] from the bottom up, for heads that attach lower
    log_probs: Tensor | None = None  # [B, T, classes], added by the task head
    features: Tensor | None = None  # [B, T, C], a frozen front end's output, for a teacher to reuse

    @property
    def valid(self) -> Tensor:
        """`[B, T]`, true on real frames."""
        return length_mask(self.lengths, self.hidden.shape[1])

    def layer(self, index: int | None) -> Tensor:
        """One of `layers`, or `hidden` for None."""
        return self.hidden if index is None else self.layers[index]


def length_mask(lengths: Tensor, size: int) -> Tensor:
    """`[B]` lengths as a `[B, size]` mask."""
    return torch.arange(size, device=lengths.device) < lengths[:, None]


def _padded_targets(targets: Sequence[Sequence[int] | None]) -> dict[str, Any]:
    labels = [torch.tensor(target or [], dtype=torch.long) for target in targets]
    return {
        "labelled": torch.tensor([target is not None for target in targets]),
        "targets": pad_sequence(labels, batch_first=True),
        "target_lengths": torch.tensor([len(row) for row in labels]),
    }
