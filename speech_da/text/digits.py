"""One written form for English numbers: digits, but for a lone number under ten.

A CTC model that is taught "69" in one clip and "sixty nine" in the next writes some of each: "sixt9". Digits are the
form to settle on, since the words always tell the digits, and "131" does not tell how it was said.
"""

import re
from collections.abc import Iterator
from itertools import chain

from speech_da.text.dates import MONTHS
from speech_da.text.matching import closest_readings
from speech_da.text.numbers import amount
from speech_da.text.scripts import may_be_english
from speech_da.text.spelling import written_words
from speech_da.text.terms import terms_of

_UNITS = "zero one two three four five six seven eight nine".split()  # noqa: SIM905
_TEENS = "ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen".split()  # noqa: SIM905
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety".split()  # noqa: SIM905
_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_VALUES = dict(zip(_UNITS + _TEENS + _TENS, [*range(20), *range(20, 100, 10)], strict=True)) | {"oh": 0}
_ORDINALS = dict(zip("first second third fourth fifth sixth seventh eighth ninth".split(), _UNITS[1:], strict=True))  # noqa: SIM905
_ORDINALS |= {re.sub("y$", "ie", word).replace("twelve", "twelf") + "th": word for word in _TEENS + _TENS}

_UNIT, _FIRST = "|".join(_UNITS), "|".join(_UNITS + _TEENS + _TENS)
_NEXT = rf"{_FIRST}|oh|(?:hundred|thousand|[mb]illion(?= (?:and )?(?:{_FIRST})\b))(?: and(?= (?:{_FIRST})\b))?"
_NTH = "|".join(_ORDINALS)
_RUN = re.compile(
    rf"(?<![\w'\u2019])(?:(?P<whole>(?:{_FIRST}|a(?= hundred| thousand))(?:[ -](?:{_NEXT})\b)*)"
    rf"(?: point(?P<decimals>(?: (?:{_UNIT}|oh)\b)+)|(?<=ty)[ -](?:{_NTH}))?|{_NTH})(?![\w'\u2019])"
    r"(?P<unit> dollars\b| per ?cent\b)?",
    re.IGNORECASE,
)
_LIST = re.compile(rf"\b(?:{_UNIT}|[0-9]+)(?:,? (?:{_UNIT}|[0-9]+)\b){{2,}}", re.IGNORECASE)
_MONTH = re.compile(rf"\b(?:(?!may|march)(?i:{'|'.join(MONTHS)})) $")
_NOUN = re.compile(r"[ -](?!(?:over|and|or|in|on|at|for|is|was)\b)\w")
_OPENS = re.compile(r"(?:^|[.!?…] )\W*$")
# Letters that number words have, glued to a digit. A code such as "fynp97" or "B12" has others, or capitals.
_PART = "[ZOTFSEN]?(?:[efghilnorstuvwxyz]|(?<=hun)d|(?<=hundre)d|(?<=thous)and)+"
_TORN = re.compile(rf"(?<![A-Za-z]){_PART}[0-9]|[0-9](?!(?:st|th|s|x|g|oz|ft)\b){_PART}(?![A-Za-z])")


def is_torn(text: str) -> bool:
    """Whether a number is written partly in words and partly in digits: "sixt9", "eight23"."""
    return bool(_TORN.search(text))


def in_digits(text: str) -> str:
    """The same words when read aloud. A text stays as it is if they would not be, or in another language."""
    if not may_be_english(text):
        return text
    written = _without_lone_digits(_RUN.sub(_written, _without_lone_digits(text)))
    written = _LIST.sub(lambda found: re.sub("[A-Za-z]+", lambda w: str(_VALUES[w[0].lower()]), found[0]), written)
    before, after = closest_readings(terms_of(text), terms_of(written))
    return written if list(chain(*before)) == list(chain(*after)) else text


def _without_lone_digits(text: str) -> str:
    """One that is read with its neighbour, as in "5 mg" or "3 May", stays."""
    written = ""
    for word in written_words(text):
        if re.fullmatch("[0-9][.,;:!?]*", word):
            word = _UNITS[int(word[0])] + word[1:]
            word = word.capitalize() if _OPENS.search(written) and not text.islower() else word
        written += f"{word} "
    return written.rstrip()


def _written(run: re.Match[str]) -> str:
    before, after, unit = run.string[: run.start()], run.string[run.end() :], run["unit"] or ""
    said = run[0].removesuffix(unit)
    if not said[bool(_OPENS.search(before)) :].islower():  # a name, such as "Twenty One Pilots"
        return run[0]
    words = re.split("[ -]", said.lower())
    if words[-1] in _ORDINALS:
        value = _value(words)
        if (value < 10 and not _MONTH.search(before)) or re.search(r"\b(one|hundred and)[ -]$", before):
            return run[0]
        if words[-1] == "second" and re.search(r"\b[Aa] $", before):  # "a thirty second wait"
            return f"{value - 2} second{unit}"
        return f"{value}{'th' if words[-1].endswith('th') else words[-1][-2:]}{unit}"
    numbers = list(_numbers(re.split("[ -]", run["whole"].lower())))
    if run["decimals"]:
        digits = f"{_joined(numbers, before, '')}.{''.join(str(_VALUES[w]) for w in run['decimals'].lower().split())}"
    elif not unit and len(numbers) == 1 and numbers[0] < 10:
        return run[0]
    elif words[-1] == "oh" and len(numbers) == 2:  # "twenty oh I see"
        return f"{numbers[0]} oh{unit}"
    else:
        digits = _joined(numbers, before, unit + after)
    if unit and " " not in digits:
        return f"${digits}" if unit.lower() == " dollars" else f"{digits}%"
    return digits + unit


def _joined(numbers: list[int], before: str, after: str) -> str:
    """Numbers in a row make a year, a time or a code. A guess or a count stays apart: "ten fifteen minutes"."""
    digits = "".join(map(str, numbers))
    if len(numbers) > 1 and max(numbers) < 100:
        first, second, *more = numbers
        minutes = digits.removeprefix(str(first))
        is_clock = re.search(r"\b(at|until|till) $", before, re.IGNORECASE) or re.match(r" [ap]\.? ?m\b", after)
        if is_clock and 1 <= first <= 12 and re.fullmatch("[0-5][0-9]", minutes):
            return f"{first}:{minutes}"
        is_guess = not more and (second == first + 1 or first % 5 == second % 5 == 0 or first >= 10 > second)
        if re.fullmatch("19..|20[012].", digits) or len(numbers) > 3 or not (is_guess or _NOUN.match(after)):
            return digits
    return " ".join(f"{number:,}" if number >= 10_000 else str(number) for number in numbers)


def _numbers(words: list[str]) -> Iterator[int]:
    """Each takes as many of the words as make one number."""
    while words:
        sizes = range(len(words), 0, -1)
        size = next((n for n in sizes if " ".join(words[:n]) in amount(str(_value(words[:n])))), 1)
        yield _value(words[:size])
        words = words[size:]


def _value(words: list[str]) -> int:
    done = group = 0
    for word in words:
        if word == "hundred":
            group = 100 * (group or 1)
        elif word in _SCALES:
            done, group = done + _SCALES[word] * (group or 1), 0
        else:
            group += _VALUES.get(_ORDINALS.get(word, word), 0)
    return done + group
