"""What a user asks of `adapt`."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

Paths = Sequence[str | os.PathLike[str]]


@dataclass(frozen=True)
class Request:
    model: str
    out: Path
    target: Paths
    labelled: Paths
    source: Paths
    dev: Paths
    text: Paths
    methods: Sequence[str]
    teachers: Sequence[str]
    overrides: Sequence[str]
    devices: int | None
    lm: str | os.PathLike[str] | None
    channel: int | str | None
    hot_words: Sequence[str]
    device: str | None
    time_limit: float | None  # minutes
    wandb: bool
    began: float = field(default_factory=time.monotonic)
