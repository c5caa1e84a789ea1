"""Tells what a spreadsheet's code page did to a text from what a person corrected."""

import re
from collections.abc import Sequence

_LOST = re.compile(r"\ufffd|\?\w|(?<!\w)\?\?|[\u00c2\u00c3][\u00a1-\u00bf]|\u00e2\u20ac")  # the last two: UTF-8 misread
_SAVED_AS = ("ascii", "utf-8", "mac_roman", "cp850", "cp932", "cp936", "cp949", *(f"cp{n}" for n in range(1250, 1259)))


def is_garbled(text: str, heard: str) -> bool:
    """Whether a word that the model did not write has lost letters, or is one of its words in another encoding."""
    new = set(text.split()) - set(heard.split())
    foreign = [word for word in heard.split() if new and not word.isascii()]
    misread = {word.encode(page, "replace").decode("cp1252", "replace") for word in foreign for page in _SAVED_AS}
    return bool(new & misread) or any(map(_LOST.search, new))


def is_simplified(rows: Sequence[tuple[str, str]]) -> bool:
    """Whether, in a whole sheet of (text, heard), Windows put a plain letter for each that its code page lacks."""

    def narrow(text: str) -> str:
        return text.encode("cp1252", "replace").decode("cp1252")

    def is_swapped(text: str, heard: str) -> bool:
        pattern = re.escape(narrow(heard)).replace(r"\?", ".")
        return narrow(heard) != heard and bool(re.fullmatch(pattern, text))

    return all(narrow(text) == text for text, _ in rows) and any(is_swapped(*row) for row in rows)
