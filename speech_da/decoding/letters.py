"""The plain letters behind a model's symbols, which are all that language models and hot words see."""

import re
from functools import lru_cache

from speech_da.text import Vocabulary, normalise

_CONTROL = re.compile("[\x00-\x1f]")  # the search uses these as signs of its own
_UNFINISHED_BYTES = re.compile("[\udc80-\udcff]{1,3}$")


class Letters:
    """`of[symbol]` is in lower case, with a space for each space or mark: " The" gives " the", and "," gives " "."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._alphabet = vocabulary.alphabet
        self._has_bytes = "\udcc3" in self._alphabet
        self._plain = lru_cache(maxsize=None)(self._plain_character)
        self.of = [self.plain(_CONTROL.sub(" ", spelling)) for spelling in vocabulary.spellings]

    def plain(self, text: str) -> str:
        return "".join(map(self._plain, text))

    def joined(self, letters: str, more: str) -> str:
        """Both in a row, where bytes that now make up a character have become it."""
        text = letters + more
        if more.isascii() or not self._has_bytes:
            return text
        return self.plain(text.encode(errors="surrogateescape").decode(errors="surrogateescape"))

    def unwritable(self, letters: str) -> set[str]:
        return set() if self._has_bytes else set(letters) - self._alphabet - {" "}

    def _plain_character(self, character: str) -> str:
        if character.isspace():
            return " "
        keep = character.lower() if self._has_bytes else self._alphabet
        return normalise(f"a{character}a", keep)[1:-1]  # as inside a word, where an apostrophe stays


@lru_cache(maxsize=4)
def letters_of(vocabulary: Vocabulary) -> Letters:
    return Letters(vocabulary)


def whole_characters(letters: str) -> str:
    """Without the bytes of a last character that is still being spelled."""
    return letters if letters.isascii() else _UNFINISHED_BYTES.sub("", letters)
