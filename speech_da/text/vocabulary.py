"""A CTC model's output symbols."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from speech_da.text.normalising import PLAIN_ASCII, normalise


@dataclass(frozen=True)
class Vocabulary:
    """A CTC model's output symbols, by id. The default is blank, apostrophe, space and a to z.

    Some pretrained models end a transcript with a space and others do not. `may_close_with_space` accepts both.
    """

    symbols: tuple[str, ...] = ("", *"' abcdefghijklmnopqrstuvwxyz")
    blank: int = 0
    may_close_with_space: bool = False

    def __len__(self) -> int:
        return len(self.symbols)

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {symbol.lower(): index for index, symbol in enumerate(self.symbols) if index != self.blank}

    def encode(self, text: str) -> list[int]:
        """Label ids of the normalised text, less the characters that the model cannot emit."""
        known = "".join(filter(self._ids.__contains__, normalise(text, self._ids)))
        return list(map(self._ids.__getitem__, " ".join(known.split())))

    def decode(self, labels: Iterable[int]) -> str:
        return " ".join("".join(self.symbols[label] for label in labels if label != self.blank).split())

    def unknown_characters(self, texts: Iterable[str]) -> Counter[str]:
        """How often each character that `encode` drops occurs."""
        known = "".join(chr(code) for code, plain in PLAIN_ASCII.items() if plain in self._ids)
        doubtful = filter(re.compile(f"[^\\s{re.escape(known)}]" if " " in self._ids else ".").search, texts)
        characters = (character for text in doubtful for character in normalise(text, self._ids))
        return Counter(character for character in characters if character not in self._ids)


def describe_characters(counts: Counter[str]) -> str:
    commonest = ", ".join(f"{character!r} x{count}" for character, count in counts.most_common(10))
    return f"{counts.total()} characters are outside the vocabulary ({commonest})"
