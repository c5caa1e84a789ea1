"""A CTC model's output symbols: letters, phonemes, word pieces or bytes. Nothing else knows which they are."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from speech_da.text.normalising import normalise, plain_letter, without_tags
from speech_da.text.scripts import may_be_english
from speech_da.text.spelling import needs_spelling, spelled_out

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
        written = self._characters
        has_cases = any(letter.isupper() and letter.lower() in written for letter in written)
        return has_cases or bool(self.tokenizer and written & set(".,?"))

    @cached_property
    def writes_digits(self) -> bool:
        """Bytes can spell any digit, so there it takes a piece such as "20" to show that the model learned them."""
        has_numbers = not self._has_bytes or any(re.search("[0-9]{2}", text) for text in self.spellings)
        return self.has_style and has_numbers and self.alphabet >= set("0123456789")

    @cached_property
    def alphabet(self) -> frozenset[str]:
        """The characters that the symbols hold, in lower case."""
        return frozenset("".join(self.spellings).lower())

    def can_write(self, character: str) -> bool:
        """In one case or the other."""
        return character.lower() in self.alphabet or (self._has_bytes and character.isprintable())

    def encode(self, text: str) -> list[int]:
        """Label ids, less what the model cannot write. Capitals and punctuation stay only if it `has_style`.

        For an English model, the numbers and symbols that it lacks are spelled out.
        """
        written = " ".join("".join(filter(self.can_write, self._written(self._spoken(text)))).split())
        if not self.tokenizer:
            return [self._ids[symbol] for symbol in self._longest_first.findall(self._opening + written)]
        cased = "".join(map(self._in_own_case, written))
        labels = self._tokenizer.encode(cased, add_special_tokens=False).ids if cased else []
        return [label for label in labels if label < len(self) and self.spellings[label]]

    def decode(self, labels: Iterable[int]) -> str:
        text = _BYTE.sub(_escaped_byte, "".join(self.symbols[label] for label in labels if label != self.blank))
        return " ".join(text.encode(errors="surrogateescape").decode(errors="replace").split())

    def unknown_characters(self, texts: Iterable[str], *, spell: bool = True) -> Counter[str]:
        """How often each character that `encode` drops occurs. Without `spell`, so do those that it spells out."""
        written = (
            self._written(self._spoken(text) if spell else text) for text in texts if self._doubtful.search(text)
        )
        return Counter(character for text in written for character in self._dropped(text))

    def _spoken(self, text: str) -> str:
        if needs_spelling(text) and self._is_english and may_be_english(text):
            return spelled_out(without_tags(text), self.can_write)
        return text

    def _written(self, text: str) -> str:
        """As the model would write it, if it knew every letter."""
        if not self.has_style and (self._spells_freely or not self._opening):
            return normalise(text, self.alphabet)
        # Phonemes keep their marks, as a model with style does.
        text = unicodedata.normalize("NFC", without_tags(text if self.has_style else text.lower()))
        characters = text.replace("\u2019", "'")
        return " ".join("".join(c if self.can_write(c) else plain_letter(c) for c in characters).split())

    def _dropped(self, written: str) -> str:
        if self.tokenizer:
            return "".join(character for character in written if not self.can_write(character))
        left = self._longest_first.sub("", self._opening + written)
        return left.replace(" ", "") if self._opening else left

    def _in_own_case(self, character: str) -> str:
        return character if character in self._characters or self._has_bytes else character.swapcase()

    @cached_property
    def _characters(self) -> frozenset[str]:
        return frozenset("".join(self.spellings))

    @cached_property
    def _doubtful(self) -> re.Pattern[str]:
        """Finds a character that may be dropped, far faster than encoding would."""
        known = "".join(letter for letter in map(chr, range(128)) if normalise(letter) in self.alphabet | {""})
        known = known if self.can_write("'") else known.replace("'", "")
        return re.compile(f"[^{re.escape(known)}]" if self._spells_freely else ".")

    @cached_property
    def _is_english(self) -> bool:
        return self._spells_freely and all(letter.isascii() for letter in self.alphabet if letter.isalpha())

    @cached_property
    def _has_bytes(self) -> bool:
        return bool(self.tokenizer) and "\udcc3" in self.alphabet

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

        tokenizer = tokenizers.Tokenizer.from_str(self.tokenizer or "")
        tokenizer.no_truncation()
        return tokenizer


def describe_characters(counts: Counter[str]) -> str:
    commonest = ", ".join(f"{character!r} x{count}" for character, count in counts.most_common(10))
    return f"{counts.total()} characters are outside the vocabulary ({commonest})"


def _escaped_byte(symbol: re.Match[str]) -> str:
    return bytes.fromhex(symbol[1]).decode(errors="surrogateescape")
