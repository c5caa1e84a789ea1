"""The ways to say a number in English. Each function gives the likeliest first."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache

WHOLE = r"(?:[0-9]{1,3}(?:,[0-9]{3})+(?![0-9])|[0-9]+)"
AMOUNT = rf"(?:{WHOLE}(?:\.[0-9]+)?|(?<![\w.])\.[0-9]+)"
_MOST_CARDINAL_DIGITS = 15
_MOST_FREELY_GROUPED = 6  # a longer string has too many groupings to list

Choices = list[list[str]]  # parts that are spoken one after another, each in any of its ways
# Patterns, each with what reads its groups, which come in lower case. Scoring reads a match again on its own, so a
# pattern has to take in the neighbouring words that it needs.
Readers = dict[str, Callable[..., Choices]]


class Guess(str):
    """A way that drops what the writing tells, as "two fifty" does for "$2.50". It never makes that equal "250"."""


def any_number(written: str) -> list[str]:
    """With nothing to say what it is: an amount, a year, or digits said singly and in pairs."""
    if pair := re.fullmatch(r"([1-9][0-9]?)\.(?!00)([0-9]{2})", written):  # a price, a time or a version
        whole, part = amount(pair[1])[0], _group(pair[2], "oh")
        return [*amount(written), f"{whole} point {part}", Guess(f"{whole} {part}")]
    if re.fullmatch("0[1-9]00", written):
        return [*digit_string(written), f"oh {amount(written)[0]}", f"zero {amount(written)[0]}"]
    if not written.isdigit():
        return amount(written)
    if len(written) > _MOST_CARDINAL_DIGITS or (written.startswith("0") and written != "0"):
        return digit_string(written)
    if len(written) == 4 and "1100" <= written < "2100":
        return [_words(int(written), "year").replace(" and", ""), *amount(written), *digit_string(written)]
    if len(written) > 4 and not written.endswith("00"):
        return digit_string(written) + amount(written)
    return amount(written) + digit_string(written)


def amount(written: str) -> list[str]:
    """Such as "1,200" or "3.05"."""
    whole, _, decimals = written.replace(",", "").partition(".")
    if decimals:
        wholes = amount(whole) if whole.strip("0") else ["zero", "", "oh", "nought"]
        ways = [f"{before} point {_singly(decimals, zero)}" for before in wholes for zero in ("zero", "oh")]
        return [*ways, f"{wholes[0]} and a half"] if decimals == "5" and whole.strip("0") else ways
    if len(whole) > _MOST_CARDINAL_DIGITS:
        return [_singly(whole, "zero")]
    number = int(whole)
    ways = [_words(number)]
    if 1100 <= number < 10_000 and number // 100 % 10:
        ways.append(f"{_words(number // 100)} hundred" + (f" and {_words(number % 100)}" if number % 100 else ""))
    ways = [way for british in ways for way in (british.replace(" and ", " "), british)]
    return ways + [f"a {way[4:]}" for way in ways if way.startswith("one ")]


def ordinal(written: str) -> list[str]:
    digits = written.replace(",", "")
    if len(digits) > _MOST_CARDINAL_DIGITS:
        return amount(digits)
    british = _words(int(digits), "ordinal")
    return [british.replace(" and ", " "), british, re.sub(r"^one (?=\w+$)", "", british)]


def digit_string(digits: str) -> list[str]:
    singly = [_singly(digits, zero) for zero in ("zero", "oh", "o")]
    doubled = [re.sub(r"\b(\w+) \1\b", r"double \1", re.sub(r"\b(\w+) \1 \1\b", r"triple \1", way)) for way in singly]
    if len(digits) <= _MOST_FREELY_GROUPED:
        groupings = list(_groupings(digits))
    else:
        groupings = [[digits[:odd], *re.findall("..?", digits[odd:])] for odd in (0, 1)]
    # 205 is never "twenty" and then "five", which is 25.
    clear = [groups for groups in groupings if not re.search(r"\b[2-9]0 [1-9]\b", " ".join(groups))]
    paired = [" ".join(_group(group, zero) for group in groups if group) for groups in clear for zero in ("oh", "zero")]
    return singly + paired + doubled


def _groupings(digits: str) -> Iterator[list[str]]:
    if not digits:
        yield []
    for size in range(min(2, len(digits)), 0, -1):
        yield from ([digits[:size], *rest] for rest in _groupings(digits[size:]))


def _group(digits: str, zero: str) -> str:
    return _singly(digits, zero) if digits.startswith("0") else _words(int(digits))


def _singly(digits: str, zero: str) -> str:
    return " ".join(zero if digit == "0" else _words(int(digit)) for digit in digits)


@lru_cache(maxsize=4096)
def _words(number: int, kind: str = "cardinal") -> str:
    from num2words import num2words  # slow to import, as it loads all of its languages

    return num2words(number, to=kind).replace(",", "").replace("-", " ")
