"""What a user asks of `review`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Request:
    model: str
    audio: Sequence[Path]
    out: Path
    minutes: float | None = None
    listen: float | None = None
    channel: int | str | None = None
    vad: bool = True
    after: Sequence[Path] = ()
    hot_words: Path | None = None
    device: str | None = None
