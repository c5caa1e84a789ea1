"""A run's `terms.txt`, which its user may edit."""

from collections.abc import Iterable
from pathlib import Path

from speech_da.decoding.hot_words import read_phrases
from speech_da.files import write_atomically

TERMS = "terms.txt"


def read_terms(path: Path) -> tuple[str, ...]:
    """Emptying or deleting the file leaves none."""
    return tuple(read_phrases(path)) if path.exists() else ()


def write_terms(path: Path, terms: Iterable[str]) -> None:
    with write_atomically(path) as file:
        file.write("".join(f"{term}\n" for term in terms).encode())
