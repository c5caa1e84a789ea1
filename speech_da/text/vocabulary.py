"""A CTC model's output symbols: letters, phonemes, word pieces or bytes. Nothing else knows which they are."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from speech_da.text.normalising import normalise

_BYTE = re.compile(r"<0x([0-9A-F]{2})>")
_SPECIAL = re.compile(r" ?(<[^<>]+>|\[[^\[\]]+\])")


@dataclass(frozen=True)
class Vocabulary:
    """The symbols, by id. The default is blank, apostrophe, space and a to z.

    A text is its symbols joined, so one that opens a word starts with a space, as in " the". `<0xC3>` is one byte of
    UTF-8. Some pretrained models end a transcript with a space and others do not: `may_close_with_space` accepts both.
    `tokenizer` is the JSON with which the tokenizers library cuts text into word pieces. Without it, the longest
    symbol that fits comes next.
    """

    symbols: tuple[str, ...] = ("", *"' abcdefghijklmnopqrstuvwxyz")
    blank: int = 0
    may_close_with_space: bool = False
    tokenizer: str | None = field(default=None, repr=False)

    def __len__(self) -> int:
        return len(self.symbols)

    @cached_property
    def spellings(self) -> tuple[str, ...]:
        """What each symbol adds to the words: nothing for the blank or `<unk>`, and a surrogate escape for a byte."""
        spelled = (_BYTE.sub(_escaped_byte, symbol) for symbol in self.symbols)
        return tuple("" if n == self.blank or _SPECIAL.fullmatch(text) else text for n, text in enumerate(spelled))

    @cached_property
    def has_style(self) -> bool:
        """Whether the model can choose between capitals and small letters, or writes punctuation in word pieces."""
        written = set("".join(self.spellings))
        has_cases = any(letter.isupper() and letter.lower() in written for letter in written)
        return has_cases or bool(self.tokenizer and written & set(".,?"))

    @cached_property
    def alphabet(self) -> frozenset[str]:
        """The characters that the symbols hold, in lower case."""
        return frozenset("".join(self.spellings).lower())

    def encode(self, text: str) -> list[int]:
        """Label ids, less what the model cannot write. Capitals and punctuation stay only if it `has_style`."""
        written = " ".join("".join(filter(self._can_write, self._written(text))).split())
        if self.tokenizer:
            labels = self._tokenizer.encode(written, add_special_tokens=False).ids if written else []
            return [label for label in labels if label < len(self) and self.spellings[label]]
        return [self._ids[symbol] for symbol in self._longest_first.findall(self._opening + written)]

    def decode(self, labels: Iterable[int]) -> str:
        text = _BYTE.sub(_escaped_byte, "".join(self.symbols[label] for label in labels if label != self.blank))
        return " ".join(text.encode(errors="surrogateescape").decode(errors="replace").split())

    def unknown_characters(self, texts: Iterable[str]) -> Counter[str]:
        """How often each character that `encode` drops occurs, punctuation aside."""
        known = "".join(letter for letter in map(chr, range(128)) if normalise(letter) in self.alphabet | {""})
        doubtful = filter(re.compile(f"[^{re.escape(known)}]" if self._spells_freely else ".").search, texts)
        return Counter(character for text in doubtful for character in self._dropped(normalise(text, self.alphabet)))

    def _written(self, text: str) -> str:
        if not self.has_style:
            return text.lower() if self._opening and not self._spells_freely else normalise(text, self.alphabet)
        text = re.sub(r"\[[^\[\]]*\]|<[^\s<>]+>", " ", unicodedata.normalize("NFC", text)).replace("\u2019", "'")
        return "".join(
            c if self._can_write(c) else " " if c.isspace() else normalise(c, self.alphabet) or " " for c in text
        )

    def _can_write(self, character: str) -> bool:
        return character.lower() in self.alphabet or (self._has_bytes and character.isprintable())

    def _dropped(self, plain: str) -> str:
        if self.tokenizer:
            return "".join(character for character in plain if not self._can_write(character))
        left = self._longest_first.sub("", self._opening + plain)
        return left.replace(" ", "") if self._opening else left

    @cached_property
    def _has_bytes(self) -> bool:
        return "\udcc3" in self.alphabet

    @cached_property
    def _spells_freely(self) -> bool:
        """Whether any character of the alphabet can come anywhere. Phonemes cannot."""
        return bool(self.tokenizer) or (" " in self._ids and self.alphabet <= set(map(str.lower, self._ids)))

    @cached_property
    def _opening(self) -> str:
        """What goes before a text's first word."""
        return " " if any(symbol.startswith(" ") and symbol != " " for symbol in self._ids) else ""

    @cached_property
    def _ids(self) -> dict[str, int]:
        ids = {text: label for label, text in enumerate(self.spellings) if text}
        folded = {text.lower(): label for text, label in ids.items()}
        return folded | {text.upper(): label for text, label in folded.items()} | ids if self.has_style else folded

    @cached_property
    def _longest_first(self) -> re.Pattern[str]:
        return re.compile("|".join(map(re.escape, sorted(self._ids, key=len, reverse=True))) or "(?!)")

    @cached_property
    def _tokenizer(self) -> Any:
        import tokenizers

        return tokenizers.Tokenizer.from_str(self.tokenizer)


def describe_characters(counts: Counter[str]) -> str:
    commonest = ", ".join(f"{character!r} x{count}" for character, count in counts.most_common(10))
    return f"{counts.total()} characters are outside the vocabulary ({commonest})"


def _escaped_byte(symbol: re.Match[str]) -> str:
    return bytes.fromhex(symbol[1]).decode(errors="surrogateescape")
