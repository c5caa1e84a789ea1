"""The ways in which written English may have been spoken: sums, dates, times, symbols and abbreviations."""

import re
from collections.abc import Callable, Iterator
from itertools import islice, product

from speech_da.text.numbers import amount, any_number, ordinal

# Where a short form has two meanings and neither is far likelier, it is its own first reading.
_ABBREVIATIONS = {
    "mr": "mister", "mrs": "missus|missis", "ms": "ms|miz|miss", "dr": "doctor|drive", "prof": "prof|professor",
    "jr": "junior", "sr": "senior", "capt": "captain", "sgt": "sergeant", "lt": "lieutenant", "st": "st|saint|street",
    "ave": "ave|avenue", "rd": "road", "blvd": "boulevard", "mt": "mount", "dept": "department", "ltd": "limited",
    "inc": "inc|incorporated", "approx": "approximately", "vs": "versus", "etc": "et cetera|etcetera",
    "e.g": "e g|for example", "i.e": "i e|that is", "ok": "okay|o k", "percent": "percent|per cent",
    "feb": "february", "apr": "april", "aug": "august", "sept": "september", "oct": "october", "nov": "november",
    "dec": "december",
}  # fmt: skip
_SYMBOLS = {"&": "and", "%": "percent|per cent", "@": "at", "+": "plus", "=": "equals", "°": "degrees|degree"}
_CURRENCIES = {"$": "dollar", "£": "pound", "€": "euro", "¥": "yen", "₹": "rupee"}
_SCALES = {"k": "thousand", "m": "million", "bn": "billion"}
_UNITS = {
    "km/h": "kilometers per hour|kilometres per hour|kilometers an hour|kilometres an hour",
    "mph": "miles per hour|miles an hour", "km": "kilometers|kilometres", "cm": "centimeters|centimetres",
    "mm": "millimeters|millimetres", "kg": "kilograms|kilos", "mg": "milligrams", "ml": "milliliters|millilitres",
    "lbs": "pounds", "lb": "pounds", "oz": "ounces", "ft": "feet", "gb": "gigabytes", "mb": "megabytes",
    "°c": "degrees celsius|degrees centigrade", "°f": "degrees fahrenheit",
}  # fmt: skip
MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_FRACTIONS = {"½": "1/2", "⅓": "1/3", "⅔": "2/3", "¼": "1/4", "¾": "3/4"}
_DIGITS = "0123456789"
_MOST_READINGS = 64

_WHOLE = r"(?:[0-9]{1,3}(?:,[0-9]{3})+(?![0-9])|[0-9]+)"
_AMOUNT = rf"(?:{_WHOLE}(?:\.[0-9]+)?|(?<![\w.])\.[0-9]+)"
_CURRENCY = f"[{''.join(_CURRENCIES)}]"
_MONEY = rf"({_CURRENCY}) ?({_AMOUNT})(?: ?(thousand|million|billion|trillion|k|m|bn)\b)?"
_MEASURE = rf"({_AMOUNT}) ?({'|'.join(_UNITS)})\b"
_MONTH = rf"\b(?:{'|'.join(MONTHS)}|(?:jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec)\b\.?)(?![a-z])"
_DAY = r"(?<![0-9])(3[01]|[12][0-9]|0?[1-9])(st|nd|rd|th)?(?![\w%]|[.,:/][0-9])"
_FRACTION = rf"([0-9]{{1,2}}/[0-9]{{1,2}}(?![0-9/])|[{''.join(_FRACTIONS)}])"

Choices = list[list[str]]  # parts that are spoken one after another, each in any of its ways


def written_words(text: str) -> list[str]:
    """Split at spaces, but for those inside something that is read as one, such as "$5 million" or "3 May"."""
    return [word[0] for word in _WRITTEN_WORD.finditer(text)] if needs_spelling(text) else text.split()


def choices(word: str) -> Choices:
    """No way has digits, and the likeliest is first. Only a first way may be empty."""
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
    """Whether it has a digit or a symbol that stands for a word."""
    return bool(_NEEDS_SPELLING.search(text))


def is_abbreviation(word: str) -> bool:
    """Whether a full stop after it is more likely its own than a sentence's: "Dr", "U.S"."""
    return bool(re.fullmatch(r"mrs?|ms|dr|prof|capt|sgt|lt|st|mt|jr|sr|vs|(?:[a-z]\.)+[a-z]", word, re.IGNORECASE))


def _stretches(text: str) -> Iterator[tuple[str, Choices]]:
    """All of the text, in stretches that a rule reads and those between them, which have no choices."""
    end = 0
    for found in _ANY_RULE.finditer(text) if needs_spelling(text) else ():
        read, parts = next((read, parts) for rule, read in _RULES if (parts := rule.match(text, found.start())))
        yield text[end : found.start()], []
        yield found[0], read(*(part.casefold() for part in parts.groups("")))
        end = found.end()
    yield text[end:], []


def _money(symbol: str, written: str, scale: str = "") -> Choices:
    unit = _CURRENCIES[symbol]
    units = [unit if unit == "yen" else f"{unit}s"]
    whole, _, cents = written.partition(".")
    if scale or len(cents) > 2:
        return [amount(written), [_SCALES.get(scale, scale)], units]
    sums = [["one", "a"], [unit]] if whole == "1" else [amount(whole or "0"), units]
    if not cents.strip("0"):
        return sums
    small = amount(cents.ljust(2, "0"))[0]
    coins = {"£": ["pence", "p"], "₹": ["paise"]}.get(symbol, ["cent" if small == "one" else "cents"])
    if not whole.strip("0"):
        return [[small], coins]
    return [*sums, [small, *(f"{joint}{small} {coin}" for coin in coins for joint in ("and ", ""))]]


def _time(hours: str, minutes: str, half_day: str = "") -> Choices:
    hour, past = int(hours), int(minutes or 0)
    now, coming = amount(str(hour))[0], amount(str(1 if hour == 12 else hour + 1))[0]
    if not past:
        ways = [now, f"{now} o'clock"] + [f"{now} hundred"] * (hour > 12)
    else:
        ways = [f"{now} {way}" for way in (any_number(minutes)[1::-1] if past < 10 else amount(minutes))]
        gap = min(past, 60 - past)
        gaps = {15: ["quarter", "a quarter"], 30: ["half"]}.get(gap, amount(str(gap))[:1])
        ways += [f"{way} past {now}" if past <= 30 else f"{way} to {coming}" for way in gaps]
    return [ways, [f"{half_day} m", f"{half_day}m"]] if half_day else [ways]


def _month_names(written: str) -> list[str]:
    return [month for month in MONTHS if month.startswith(written[:3])] + [written]


def _month_and_day(month: str, day: str, suffix: str) -> Choices:
    return [_month_names(month), ["", "the"], ordinal(day) + ([] if suffix else amount(day))]


def _day_and_month(day: str, suffix: str, month: str) -> Choices:
    days = [f"{ordinal(day)[0]} of", *ordinal(day), *([] if suffix else amount(day))]
    return [["", "the"], days, _month_names(month)]


def _date(month: str, day: str, year: str) -> Choices:
    """The month comes first if it can: allowing either order would make 3/5 and 5/3 the same day."""
    ways = [f"{first} {second}" for first in amount(month) for second in amount(day)]
    if int(month) > 12:
        month, day = day, month
    if 1 <= int(month) <= 12:
        name, nth = MONTHS[int(month) - 1], ordinal(day)[0]
        ways = [f"{name} {nth}", f"{name} the {nth}", f"the {nth} of {name}", f"{nth} of {name}", *ways]
    return [ways, any_number(year)]


def _fraction(written: str) -> list[str]:
    above, below = _FRACTIONS.get(written, written).split("/")
    top, bottom = amount(above)[0], amount(below)[0]
    ways = [f"{top} {joint} {bottom}" for joint in ("", "over", "out of", "slash")]
    if not 0 < int(above) < int(below):
        return ways
    parts = {"2": ["half"], "4": ["quarter", "fourth"]}.get(below, ordinal(below)[:1])
    if above != "1":
        return [f"{top} {part}s" for part in parts] + ways
    return [f"{one} {part}" for part in parts for one in ("one", "a", "")] + ways


def _measure(written: str, unit: str) -> Choices:
    plurals = _UNITS[unit].split("|")
    names = _singular(plurals) if written == "1" else plurals
    return [amount(written), names + ([unit, " ".join(unit)] if unit.isalpha() else [])]


def _after_article(article: str, quantity: Choices) -> Choices:
    """The unit may be singular here: "a five dollar bill"."""
    *number, units = quantity
    return [[article], *number, units + _singular(units) if article == "the" else _singular(units) + units]


def _singular(units: list[str]) -> list[str]:
    return [re.sub(r"s\b", "", unit, count=1).replace("feet", "foot") for unit in units]


def _plural(digits: str) -> Choices:
    ways = any_number(digits)[:1] + amount(digits)
    return [[re.sub("y$", "ie", way) + ("es" if way.endswith("x") else "s") for way in ways]]


_READERS: dict[str, Callable[..., Choices]] = {
    rf"\b(an?|the) {_MONEY}": lambda article, *parts: _after_article(article, _money(*parts)),
    rf"\b(an?|the) {_MEASURE}": lambda article, *parts: _after_article(article, _measure(*parts)),
    _MONEY: _money,
    rf"({_AMOUNT}) ?({_CURRENCY})(?! ?[0-9])": lambda written, symbol: _money(symbol, written),
    r"([0-9]{4})-([01][0-9])-([0-3][0-9])(?![0-9])": lambda year, month, day: _date(month, day, year),
    r"([0-3]?[0-9])/([0-3]?[0-9])/([0-9]{4}|[0-9]{2})(?![0-9])": _date,
    r"(1[0-2]|0?[1-9])(?:[:.]([0-5][0-9]))? ?([ap])\.?m\b": _time,
    r"([012]?[0-9]):([0-5][0-9])(?![0-9])": _time,
    rf"({_MONTH}) {_DAY}": _month_and_day,
    rf"({_MONTH})(?=,? [0-9]{{4}})": lambda month: [_month_names(month)],
    rf"{_DAY} ({_MONTH})": _day_and_month,
    rf"([0-9]+)(?: |(?![0-9])){_FRACTION}": lambda whole, part: [amount(whole), ["and"], _fraction(part)],
    _FRACTION: lambda written: [_fraction(written)],
    _MEASURE: _measure,
    rf"({_WHOLE})(?:st|nd|rd|th)\b": lambda written: [ordinal(written)],
    r"([0-9]+)['\u2019]?s\b": _plural,
    rf"({_AMOUNT})(?= ?%)": lambda written: [amount(written)],
    f"({_AMOUNT})": lambda written: [any_number(written)],
    r"(?:#|\bno\. ?)(?=[0-9])": lambda: [["number", "no", "hash"]],
    r"(?<![^\s(])[-\u2212](?=[$£€]?[0-9])": lambda: [["minus", "negative"]],
    r"(?<=[0-9%])[-\u2013](?=[$£€]?[0-9])": lambda: [["", "to", "dash"]],
    r"(?<=[0-9])\.(?=[0-9])": lambda: [["point", "dot"]],
    f"([{''.join(_SYMBOLS)}])": lambda symbol: [_SYMBOLS[symbol].split("|")],
    f"({_CURRENCY})": lambda symbol: _money(symbol, "2")[1:],
}
_RULES = [(re.compile(pattern, re.IGNORECASE), read) for pattern, read in _READERS.items()]
_ANY_RULE = re.compile("|".join(_READERS), re.IGNORECASE)
_WRITTEN_WORD = re.compile(rf"(?:{_ANY_RULE.pattern}|\S)+", re.IGNORECASE)
_NEEDS_SPELLING = re.compile(rf"[\d{''.join([*_SYMBOLS, *_CURRENCIES, *_FRACTIONS])}]")
