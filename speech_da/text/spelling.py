"""The ways in which written English may have been spoken: its symbols and abbreviations, and all rules in order."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice, product

from speech_da.text import addresses, dates, measures, money, numerals
from speech_da.text.normalising import lower_case
from speech_da.text.numbers import AMOUNT, WHOLE, Choices, Readers, amount, any_number, ordinal

# Where a short form has two meanings and neither is far likelier, it is its own first reading.
_ABBREVIATIONS = {
    "mr": "mister", "mrs": "missus|missis", "ms": "ms|miz|miss", "dr": "doctor|drive", "prof": "prof|professor",
    "jr": "junior", "sr": "senior", "capt": "captain", "sgt": "sergeant", "lt": "lieutenant", "st": "st|saint|street",
    "ave": "ave|avenue", "rd": "road", "blvd": "boulevard", "mt": "mount", "dept": "department", "ltd": "limited",
    "inc": "inc|incorporated", "approx": "approximately", "vs": "versus", "etc": "et cetera|etcetera",
    "e.g": "e g|for example", "i.e": "i e|that is", "ok": "okay|o k", "percent": "percent|per cent",
    "feb": "february", "apr": "april", "aug": "august", "sept": "september", "oct": "october", "nov": "november",
    "dec": "december", "tues": "tuesday", "thurs": "thursday", "fri": "friday",
}  # fmt: skip
_SYMBOLS = {"&": "and", "%": "percent|per cent", "@": "at", "+": "plus", "=": "equals", "°": "degrees|degree"}
_DIGITS = "0123456789"
_MOST_READINGS = 64


def written_words(text: str) -> list[str]:
    """Split at spaces, but for those inside something that is read as one, such as "$5 million" or "3 May"."""
    return [word[0] for word in _compiled(_WRITTEN_WORD).finditer(text)] if needs_spelling(text) else text.split()


def choices(word: str) -> Choices:
    """No way has digits, and the likeliest is first."""
    core = word.strip("\"'()“”.,;:?!").lower()
    if core in _ABBREVIATIONS:
        return [[*_ABBREVIATIONS[core].split("|"), word]]
    parts: Choices = []
    for written, spoken in _stretches(word):
        parts += spoken or [[written]]
    return parts


def readings(word: str) -> list[str]:
    """The ways to say all of it, with the likeliest first: "1984" is a year, an amount, or four digits."""
    ways = islice(product(*map(dict.fromkeys, choices(word))), _MOST_READINGS)
    return list(dict.fromkeys(" ".join(" ".join(way).split()) for way in ways))


def spelled_out(text: str, can_write: Callable[[str], bool]) -> str:
    """With the likeliest words for each number and symbol that a model cannot write, if it can write those."""

    def spelled(written: str, spoken: Choices) -> str:
        # A stretch without digits or symbols, such as a minus sign, goes the way of the digits beside it.
        if spoken and not all(map(can_write, _NEEDS_SPELLING.findall(written) or _DIGITS)):
            words = " ".join(ways[0] for ways in spoken)
            return f" {words} " if all(map(can_write, words)) else written
        return written

    return "".join(spelled(*stretch) for stretch in _stretches(text))


def needs_spelling(text: str) -> bool:
    """Whether it has a digit, a symbol that stands for a word, an address or a Roman numeral."""
    if _NEEDS_SPELLING.search(text):
        return True
    return bool(_MAY_BE_IN_LETTERS.search(text) and _compiled(_IN_LETTERS).search(text))


def is_abbreviation(word: str) -> bool:
    """Whether a full stop after it is more likely its own than a sentence's: "Dr", "U.S"."""
    return bool(re.fullmatch(r"mrs?|ms|dr|prof|capt|sgt|lt|st|mt|jr|sr|vs|(?:[a-z]\.)+[a-z]", word, re.IGNORECASE))


def _stretches(text: str) -> Iterator[tuple[str, Choices]]:
    """All of the text, in stretches that a rule reads and those between them, which have no choices."""
    end = 0
    for found in _compiled(_ANY_RULE).finditer(text) if needs_spelling(text) else ():
        tried = ((read, _compiled(rule).match(text, found.start())) for rule, read in _READERS.items())
        read, parts = next((read, parts) for read, parts in tried if parts)
        yield text[end : found.start()], []
        yield found[0], read(*map(_folded, parts.groups("")))
        end = found.end()
    yield text[end:], []


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """Not on import, which every command's help would wait for."""
    return re.compile(pattern, re.IGNORECASE)


def _folded(part: str) -> str:
    """A pattern that ignores case takes both of Turkish's own letters for an i."""
    return lower_case(part).casefold().replace("\u0131", "i")


def _range(low: str, high: str) -> Choices:
    """Up to its dash, which is silent in a telephone number or a score."""
    years = all(re.fullmatch("(1[0-9]|20)[0-9]{2}", end) for end in (low, high))
    is_short = years or not re.search("[0-9]{4}|^0[0-9]", high) or high.endswith("00")
    rises = is_short and float(low.replace(",", "")) < float(high.replace(",", ""))
    return [any_number(low), ["to", "", "dash", "through"] if rises else ["", "to", "dash"]]


def _dotted(written: str) -> Choices:
    """A version, a network address or a telephone number."""
    first, *others = written.split(".")
    joints = ["", "dot"] if len(others[-1]) == 4 else ["dot", "point"] if len(others) == 3 else ["point", "dot"]
    return [any_number(first), *(ways for part in others for ways in (joints, any_number(part)))]


def _plural(digits: str) -> Choices:
    ways = any_number(digits)[:1] + amount(digits)
    return [[re.sub("y$", "ie", way) + ("es" if way.endswith("x") else "s") for way in ways]]


_READERS: Readers = {
    **addresses.READERS,
    **numerals.READERS,
    **money.READERS,
    **dates.READERS,
    r"([0-9]+(?:\.[0-9]+){2,})": _dotted,
    **measures.READERS,
    rf"({WHOLE})(?:st|nd|rd|th)\b": lambda written: [ordinal(written)],
    r"([0-9]+)['\u2019]?s\b": _plural,
    rf"(?<![\w-])({AMOUNT})[-\u2013](?=({AMOUNT})(?![0-9-]))": _range,
    rf"({AMOUNT})(?= ?%)": lambda written: [amount(written)],
    f"({AMOUNT})": lambda written: [any_number(written)],
    r"(?:#|\bno\. ?)(?=[0-9])": lambda: [["number", "no", "hash"]],
    r"(?<![^\s(])[-\u2212](?=[$£€]?[0-9])": lambda: [["minus", "negative"]],
    r"(?:(?<=:[0-9]{2})|(?<=[0-9 ][ap]m)|(?<=%))[-\u2013](?=[0-9])": lambda: [["to", "", "until"]],
    r"(?<=[0-9])[-\u2013](?=[$£€]?[0-9])": lambda: [["", "to", "dash"]],
    r"(?<=[0-9]):(?=[0-9])": lambda: [["", "to"]],
    r"(?<=[0-9])\.(?=[0-9])": lambda: [["point", "dot"]],
    f"([{''.join(_SYMBOLS)}])": lambda symbol: [_SYMBOLS[symbol].split("|")],
}
_BETWEEN_LETTERS = "(?<=[a-z])[a-z]"  # no rule starts there, and not trying them is several times as fast
_ANY_RULE = f"(?!{_BETWEEN_LETTERS})(?:{'|'.join(_READERS)})"
_WRITTEN_WORD = rf"(?:{_ANY_RULE}|\S)+"
_NEEDS_SPELLING = re.compile(rf"[\d{''.join([*_SYMBOLS, *money.SIGNS, *measures.FRACTIONS])}]")
_IN_LETTERS = "|".join([*addresses.READERS, *numerals.READERS])
_MAY_BE_IN_LETTERS = re.compile(r"\w\.\w|://|\b[IVXLCDMWivx]+[A-Ca-c]?\b")
