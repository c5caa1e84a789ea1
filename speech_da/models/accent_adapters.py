"""Low-rank adapters whose weights depend on who is speaking, and are drawn around shared ones."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import torch
from torch import Tensor, nn

from speech_da.batch import Voice
from speech_da.hierarchy import Hierarchy, parts_of
from speech_da.models.partial_pooling import PartiallyPooled


@dataclass
class Router:
    """An encoder sets `voices` to those of the rows that its layers are about to see. None means shared weights."""

    hierarchy: Hierarchy
    speakers: bool
    voices: Sequence[Voice] = field(default=(), compare=False)

    @property
    def accents(self) -> list[str]:
        return sorted({parts_of(domain)[0] for domain in self.hierarchy.domains})

    @property
    def domains(self) -> list[tuple[str, ...]]:
        return [domain_of(voice, self.speakers) for voice in self.voices] or [()]


class AccentAdapter(nn.Module):
    """Like an `Adapter`, it starts at zero. Each row of a batch has the weights of its own domain."""

    def __init__(
        self,
        input_size: int,
        output_size: int,
        rank: int,
        router: Router,
        variances: Sequence[float],
        prior: Literal["gaussian", "laplace"],
    ) -> None:
        super().__init__()
        self.router = router
        start = torch.randn(input_size, rank) * input_size**-0.5
        self.down = PartiallyPooled(start, router.hierarchy, variances, prior)
        self.up = PartiallyPooled(torch.zeros(rank, output_size), router.hierarchy, variances, prior)

    def forward(self, inputs: Tensor) -> Tensor:
        """`[B, T, input_size]` to `[B, T, output_size]`."""
        domains = self.router.domains
        return inputs @ self.down(domains) @ self.up(domains)

    def matrices(self, voice: Voice) -> tuple[Tensor, Tensor]:
        """One voice's `[input_size, rank]` and `[rank, output_size]`."""
        domains = [domain_of(voice, self.router.speakers)]
        return self.down(domains)[0], self.up(domains)[0]


def domain_of(voice: Voice, speakers: bool) -> tuple[str, ...]:
    """An accent's name may have parts of its own, as `CN/headset` does."""
    if not voice.accent:
        return ()
    return (*parts_of(voice.accent), *([voice.speaker] if speakers and voice.speaker else []))
