"""The ways in which a written English word may have been spoken."""

import re

from num2words import num2words

_ABBREVIATIONS = {"mr": "mister", "mrs": "missus", "dr": "doctor", "ok": "okay"}
_SYMBOLS = {"&": " and ", "%": " percent ", "@": " at ", "+": " plus "}
_REWRITES = {r"(?<=\d):00\b": "", r"(?<=\d):0(?=\d)": " oh ", r"^-(?=\d)": "minus "}
_CURRENCIES = {"$": "dollar", "£": "pound", "€": "euro"}
_NUMBER = re.compile(r"([$£€]?)(\d+(?:,\d{3})*)(?:\.(\d+))?(?:(st|nd|rd|th|s)\b)?", re.ASCII | re.IGNORECASE)
_LARGE_SUM = re.compile(r"([$£€])([\d,.]+ (?:thousand|million|billion|trillion))\b", re.IGNORECASE)
_MAX_CARDINAL_DIGITS = 12
_STYLES = ("cardinal", "british", "year", "digits", "digits with oh")


def written_words(text: str) -> list[str]:
    """In the order in which they are spoken: "$5 million" ends with its dollars."""
    return _LARGE_SUM.sub(lambda amount: f"{amount[2]} {_CURRENCIES[amount[1]]}s", text).split()


def readings(word: str) -> list[str]:
    """Each has no digits. The likeliest is first: "1984" is also a year, or four digits."""
    for symbol, spoken in _SYMBOLS.items():
        word = word.replace(symbol, spoken)
    if abbreviation := _ABBREVIATIONS.get(word.lower().strip(".,?!")):
        return [abbreviation, word]
    for written, spoken in _REWRITES.items():
        word = re.sub(written, spoken, word)
    spelled = (_NUMBER.sub(lambda number, style=style: f" {_spell(number, style)} ", word) for style in _STYLES)  # type: ignore[misc]
    return list(dict.fromkeys(" ".join(reading.split()) for reading in spelled))


def _spell(number: re.Match[str], style: str) -> str:
    currency, whole, decimals, suffix = (part.lower() for part in number.groups(""))
    whole = whole.replace(",", "")
    if len(whole) > _MAX_CARDINAL_DIGITS or (style.startswith("digits") and not suffix):
        words = _digits(whole, style)
    elif suffix and suffix != "s":
        words = num2words(int(whole), to="ordinal")
    else:
        words = num2words(int(whole), to="year" if style == "year" and len(whole) == 4 else "cardinal")
    words = words.replace(",", "").replace("-", " ")
    if style != "british":
        words = words.replace(" and ", " ")
    if suffix == "s":
        words = re.sub("y$", "ie", words) + "s"
    if currency:
        cents = int(decimals[:2].ljust(2, "0"))
        if cents and whole == "0":
            return f"{num2words(cents)} {'pence' if currency == '£' else 'cents'}"
        words += f" {_CURRENCIES[currency]}{'' if whole == '1' else 's'}"
        return f"{words} {num2words(cents)}" if cents else words
    return f"{words} point {_digits(decimals, style)}" if decimals else words


def _digits(digits: str, style: str) -> str:
    return " ".join("oh" if digit == "0" and style.endswith("oh") else num2words(int(digit)) for digit in digits)
