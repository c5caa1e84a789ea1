"""The ways to say a web or mail address, or a file's name."""

import re

from speech_da.text.numbers import Choices, Readers, any_number

_MARKS = {
    ".": "dot", "@": "at", "/": "slash|forward slash", "-": "dash|hyphen|", "_": "underscore", ":": "colon",
    "+": "plus", "?": "question mark", "=": "equals", "&": "and|ampersand", "#": "hash", "%": "percent", "~": "tilde",
}  # fmt: skip
_NAMES = {"www": "w w w|www|double u double u double u|dub dub dub|triple w", "co": "co|c o"}
_LONGEST_COMPOUND = 24

# An ending that is also a word shows an address only beside "www." or "@": a typist may drop the space in "so.It is".
_ENDINGS = """com org net edu gov mil io ai app dev info biz tv co uk ca de fr au nz ie eu ch nl jp cn za es ly
    pdf txt docx xlsx csv html js py""".split()  # noqa: SIM905
_HOST = r"[^\W_]+(?:[-.][^\W_]+)*"
_PATH = r"(?::[0-9]+)?(?:/[\w./?=&#%~+-]*\w)?"
_ADDRESS = (
    rf"(?<![\w.+@-])((?:(?:https?://|www\.){_HOST}|\w[\w.+-]*@{_HOST}\.[a-z]{{2,}}"
    rf"|\w+(?:[-.]\w+)*\.(?-i:{'|'.join(_ENDINGS)}|{'|'.join(_ENDINGS).upper()}|Com)\b){_PATH})"
)


def _address(written: str) -> Choices:
    return [_part(part) for part in re.findall(r"[0-9]+|[^\W0-9_]+|.", written)]


def _part(part: str) -> list[str]:
    """Words run together in an address, so "annlee" may have been said as any two."""
    if said := _MARKS.get(part) or _NAMES.get(part):
        return said.split("|")
    if re.match("[0-9]", part):
        return any_number(part)
    letters = " ".join(part)
    is_spelled = re.fullmatch("[b-df-hj-np-tv-xz]+", part) or (len(part) == 2 and part in _ENDINGS)
    halves = [f"{part[:n]} {part[n:]}" for n in range(1, len(part) - 1) if 4 < len(part) <= _LONGEST_COMPOUND]
    return [letters, part] if is_spelled else [part, letters, *halves]


READERS: Readers = {_ADDRESS: _address}
