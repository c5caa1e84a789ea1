"""The ways to say a quantity: "5 mg/kg", "1 1/2 tsp", "120/80", "5'11"."""

import re

from speech_da.text.dates import day_of_year
from speech_da.text.numbers import AMOUNT, Choices, Guess, Readers, amount, any_number, ordinal

FRACTIONS = {"½": "1/2", "⅓": "1/3", "⅔": "2/3", "¼": "1/4", "¾": "3/4", "⅛": "1/8"}
# Where a short form is as often said as it is written, or may be something else, it is its own first reading.
_UNITS = {
    "km": "kilometers", "cm": "centimeters", "mm": "millimeters", "nm": "nanometers", "mi": "miles", "ft": "feet",
    "yd": "yards", "yds": "yards", "sq ft": "square feet", "sq m": "square meters", "sq km": "square kilometers",
    "ft²": "square feet", "m²": "square meters", "cm²": "square centimeters", "km²": "square kilometers",
    "m³": "cubic meters", "kg": "kilograms|kilos", "kgs": "kilograms|kilos", "mg": "milligrams", "mcg": "micrograms",
    "μg": "micrograms", "ug": "micrograms", "ng": "nanograms", "lb": "pounds", "lbs": "pounds", "oz": "ounces",
    "fl oz": "fluid ounces", "ml": "milliliters|mils", "dl": "deciliters", "cc": "c c|c c's|cubic centimeters",
    "tsp": "teaspoons", "tbsp": "tablespoons", "gal": "gallons", "mmol": "millimoles", "meq": "milliequivalents",
    "iu": "international units|units", "mmhg": "millimeters of mercury", "mm hg": "millimeters of mercury",
    "bpm": "beats per minute|beats a minute", "rpm": "r p m|revolutions per minute", "kcal": "kilocalories|calories",
    "mph": "miles per hour|miles an hour", "kph": "kilometers per hour|kilometers an hour",
    "mpg": "miles per gallon", "psi": "p s i|pounds per square inch", "sec": "seconds", "secs": "seconds",
    "min": "minutes", "mins": "minutes", "hr": "hours", "hrs": "hours", "wk": "weeks", "wks": "weeks",
    "mo": "months", "mos": "months", "yr": "years", "yrs": "years", "y/o": "year old|years old",
    "kb": "kilobytes", "mb": "megabytes|megs", "gb": "gigabytes|gigs", "tb": "tb|terabytes",
    "kbps": "kilobits per second", "mbps": "megabits per second", "gbps": "gigabits per second", "hz": "hertz",
    "khz": "kilohertz", "mhz": "megahertz", "ghz": "gigahertz", "kw": "kilowatts", "mw": "megawatts|milliwatts",
    "kwh": "kilowatt hours", "mah": "milliamp hours", "db": "decibels",
    "°c": "degrees celsius|degrees centigrade|degrees c|celsius", "°f": "degrees fahrenheit|degrees f|fahrenheit",
}  # fmt: skip
# These are units only in the case that `_LETTER` shows, and not among other letters and digits, which make a code.
_LETTERS = {
    "m": "meters|minutes|million", "g": "grams", "l": "liters", "h": "hours", "ms": "milliseconds", "w": "watts",
    "v": "volts", "c": "c|celsius|degrees celsius", "f": "f|fahrenheit|degrees fahrenheit", "in": "inches",
}  # fmt: skip
_PERIODS = {
    **{word: word for word in "second minute hour day night week month year person dose unit share".split()},  # noqa: SIM905
    "s": "second",
    "d": "day",
}


def _any_of(names: list[str]) -> str:
    return "|".join(sorted(names, key=len, reverse=True)).replace("°", "° ?")


_LETTER = r"(?-i:[mglLh]|ms|(?<! )[WV]|[CF]|(?<![ -])in)(?![-&'\u2019.]?[a-z]|[ -](?:[0-9]|[b-hj-z]\b))"
_UNIT = rf"({_any_of([*_UNITS])}|{_LETTER})(?!\w)"
PER = rf"((?:/(?:{_any_of([*_PERIODS, *_UNITS, 'm', 'g', 'l', 'h'])})(?!\w))*)"
_MEASURE = rf"({AMOUNT})([ -]?){_UNIT}"
_FRACTION = rf"([0-9]{{1,3}}/[0-9]{{1,3}}(?![0-9/])|[{''.join(FRACTIONS)}])"
_INCHES = r"""(?:["”″]|''| ?in\b(?! (?:the|an?|my|his|her)\b))"""


def singular(units: list[str]) -> list[str]:
    return [re.sub(r"(?<=\w[a-tv-z])s\b|(?<=inch)es", "", unit, count=1).replace("feet", "foot") for unit in units]


def after_article(article: str, quantity: Choices) -> Choices:
    """The unit may be singular here: "a five dollar bill"."""
    *number, units = quantity
    singulars = singular([unit for unit in units if not isinstance(unit, Guess)])
    return [[article], *number, units + singulars if article == "the" else singulars + units]


def per(written: str) -> Choices:
    """Such as "/kg/day"."""
    parts = []
    for unit in written.split("/")[1:]:
        names = [_PERIODS[unit]] if unit in _PERIODS else singular(_names(unit))
        parts += [["per", "an" if names[0].startswith(("hour", "ounce")) else "a", "slash"], names]
    return parts


def _names(unit: str) -> list[str]:
    unit = unit.replace("° ", "°")
    names = (_UNITS.get(unit) or _LETTERS[unit]).split("|")
    british = [re.sub("(?<=met|lit)er", "re", name) for name in names]
    return names + british + ([unit, " ".join(unit)] if unit.isalpha() else [])


def _unit(unit: str, is_one: bool) -> list[str]:
    """Either form may follow any number, as in "two 5 mg tablets"."""
    names = _names(unit)
    return singular(names) + names if is_one else names + singular(names)


def _measure(written: str, joint: str, unit: str) -> Choices:
    return [amount(written) + any_number(written), _unit(unit, written == "1" or joint == "-")]


def _fraction(written: str) -> list[str]:
    above, below = FRACTIONS.get(written, written).split("/")
    top, bottom = int(above), int(below)
    joints = ["", "over", "out of", "slash"]
    if top >= 70 and 30 <= bottom < top:  # a blood pressure
        joints.insert(0, "over")
    elif top <= bottom and bottom in (10, 100):  # a score
        joints.insert(0, "out of")
    tops, bottoms = (list(dict.fromkeys(amount(part) + any_number(part))) for part in (above, below))
    ways = [f"{a} {joint} {b}" for joint in joints for a in tops for b in bottoms]
    dates = [Guess(way) for way in day_of_year(above, below) + day_of_year(below, above)]
    if not 0 < top < bottom:
        return ways + dates
    parts = {2: ["half"], 4: ["quarter", "fourth"]}.get(bottom, ordinal(below)[:1])
    if top == 1:
        shares = [f"{one} {part}" for part in parts for one in ("one", "a", "")]
    else:
        shares = [f"{tops[0]} {part}s" for part in parts]
    return (shares + ways if bottom < 10 or bottom in (16, 32, 64) else ways + shares) + dates


def _mixed_number(whole: str, part: str) -> Choices:
    """After a whole number only a small fraction belongs to it: not in "at 9 120/80"."""
    top, bottom = map(int, FRACTIONS.get(part, part).split("/"))
    ways = _fraction(part)
    if not top < bottom <= 64:
        return [any_number(whole), ways]
    return [amount(whole), ["and"], ["a half", *ways] if (top, bottom) == (1, 2) else ways]


def _fraction_of(whole: str, part: str, unit: str) -> Choices:
    number = _mixed_number(whole, part) if whole else [_fraction(part)]
    is_one = not whole and FRACTIONS.get(part, part).startswith("1/")
    return [*number, *[["", "a", "an", "of a", "of an"]] * (not whole), _unit(unit, is_one)] if unit else number


def _height(feet: str, inches: str) -> Choices:
    large, small = amount(feet)[0], amount(inches)[0]
    ways = [f"{large} {foot} {small}{end}" for foot in ("foot", "feet") for end in ("", " inches", " inch")]
    return [[*ways, Guess(f"{large} {small}")]]


READERS: Readers = {
    rf"(?<![\w'\u2018])([0-9])(?:['\u2019\u2032] ?| ?ft\.? )(1[01]|[0-9])(?![0-9]|[.,/][0-9]){_INCHES}?": _height,
    rf"(?:([0-9]+)(?: |(?![0-9])))?{_FRACTION}(?: ?{_UNIT})?": _fraction_of,
    rf"\b(an?|the) {_MEASURE}(?!/)": lambda article, *parts: after_article(article, _measure(*parts)),
    rf"(?<![a-z])({AMOUNT}) in\.? (tall|long|wide|high|deep|thick)\b": (
        lambda written, size: [*_measure(written, "", "in"), [size]]
    ),
    # After a letter, a number and one more letter are a code: "vq86g".
    rf"(?:(?<![a-z])|(?={AMOUNT} ?[a-z°]{{2}})){_MEASURE}{PER}": lambda *parts: _measure(*parts[:-1]) + per(parts[-1]),
    rf"({AMOUNT})( [a-z]+|x)?(?=/(?:{'|'.join(word for word in _PERIODS if word[1:])})\b){PER}": (
        lambda written, thing, rate: [amount(written), ["times", "x"] if thing == "x" else [thing], *per(rate)]
    ),
    r"(?<=[0-9])( ?)[x\u00d7] ?(?=[0-9])": lambda gap: [["times", "by", "x"] if gap else ["by", "times", "x"]],
    rf"(?<!\w)({AMOUNT})(?-i:[x\u00d7])(?!\w| ?[0-9])": lambda written: [amount(written), ["times", "x"]],
}
