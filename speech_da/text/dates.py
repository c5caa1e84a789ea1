"""The ways to say a date or a time of day, in whichever order it is written."""

from speech_da.text.numbers import Choices, Guess, Readers, amount, any_number, ordinal

MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_SEPARATORS = {"/": ["slash"], "-": ["dash"], ".": ["point", "dot"]}

_NAME = rf"(?:{'|'.join(MONTHS)}|(?:jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec)(?![a-z])\.?)(?![a-z])"
_MONTH = rf"(?<![a-z])(?!may (?:be|have|not|need|also|help|cause)\b)({_NAME})"
_NUMBERED = "(1[0-2]|0?[1-9])"
_DAY_NUMBER = "(3[01]|[12][0-9]|0?[1-9])"
_DAY = rf"(?<![0-9]){_DAY_NUMBER}(st|nd|rd|th)?(?![\w%]|[.,:/][0-9])"
_YEAR = "((?:1[0-9]|20)[0-9]{2})"
_ANY_YEAR = r"((?:1[0-9]|20)?[0-9]{2})(?![0-9]|[./][0-9]|-[0-9]+(?![0-9/.]))"
_START = r"(?<![0-9])(?<![0-9][./])"


def day_of_year(month: str, day: str) -> list[str]:
    """With the month first, then with the day first. There are none if the numbers make no date."""
    if not (1 <= int(month) <= 12 and 1 <= int(day) <= 31):
        return []
    name, nth = MONTHS[int(month) - 1], ordinal(day)[0]
    return [f"{name} {nth}", f"{name} the {nth}", f"the {nth} of {name}", f"{nth} of {name}"]


def _month_names(written: str) -> list[str]:
    return [month for month in MONTHS if month.startswith(written[:3])] + [written]


def _named_day(month: str, day: str, suffix: str = "", day_first: bool = False) -> list[str]:
    """A typist puts a date in the house's order, whichever was said."""
    nth, names = ordinal(day)[0], _month_names(month)
    days = [nth] if suffix else [nth, amount(day)[0]]
    after = [f"{name} {way}" for name in names for way in (*days, f"the {nth}")]
    before = [f"{way} {name}" for name in names for way in (f"{nth} of", f"the {nth} of", *days, f"the {nth}")]
    return before + after if day_first else after + before


def _days(first: str, last: str) -> Choices:
    firsts, lasts = ([*ordinal(day), f"the {ordinal(day)[0]}", *amount(day)] for day in (first, last))
    return [firsts, ["to", "through", ""], lasts]


def _in_numbers(separator: str, *parts: str) -> list[str]:
    """As the numbers that they are, each with any separator after it."""
    first, second = (list(dict.fromkeys([amount(part)[0], *any_number(part)[:2]])) for part in parts)
    joints = ["", *_SEPARATORS[separator]]
    return [f"{a} {joint} {b} {joint}" for joint in joints for a in first for b in second]


def _date(first: str, separator: str, second: str, year: str) -> Choices:
    """Dots put the day first, and other marks the month. The other order is a guess, where both make a date."""
    usual, other = day_of_year(first, second), day_of_year(second, first)
    other = other[2:] + other[:2]
    if separator == ".":
        usual, other = other, usual
    dates = usual + [Guess(way) for way in other if way not in usual] if usual else other
    numbers = _in_numbers(separator, first, second)
    if len(year) == 4 or separator == "/":
        return [dates + numbers, _year(year)]
    points = [way for way in numbers if separator == "." and "point" in way]  # it may be a version, or a code
    return [points + numbers + dates, _year(year)]


def _year(written: str) -> list[str]:
    if len(written) == 4:
        return any_number(written)
    short = any_number(written)[1::-1] + amount(written) if written < "10" else any_number(written)
    return short + any_number(("20" if written < "50" else "19") + written)[:3]


def _year_first(year: str, separator: str, month: str, day: str) -> Choices:
    years, days = any_number(year)[:4], day_of_year(month, day)
    as_written = [f"{way} {rest}" for way in years for rest in (days[0], *_in_numbers(separator, month, day)[:4])]
    return [[f"{way} {rest}" for way in days + _in_numbers(separator, month, day)[:1] for rest in years] + as_written]


def _clock(hour: int, minutes: str) -> list[str]:
    past, now, coming = int(minutes or 0), amount(str(hour))[0], amount(str(hour % 12 + 1))[0]
    if not past:
        return [now, f"{now} o'clock"]
    ways = [f"{now} {way}" for way in (any_number(minutes)[1::-1] if past < 10 else amount(minutes))]
    gap = min(past, 60 - past)
    count = amount(str(gap))[0]
    gaps = {15: ["quarter", "a quarter"], 30: ["half"]}.get(gap, [count, f"{count} minutes"])
    ends = [f"past {now}", f"after {now}"] if past <= 30 else [f"to {coming}"]
    return ways + [f"{way} {end}" for way in gaps for end in ends]


def _time(hours: str, minutes: str, half_day: str = "") -> Choices:
    hour, is_whole = int(hours), not int(minutes or 0)
    ways = _clock(hour, minutes)
    if half_day:
        ways = [f"{way} {half_day}{space}m" for way in ways for space in (" ", "")]
    elif hour > 12 or hours.startswith("0"):  # a clock of 24 hours, which few speak by
        military = f"{ways[0]} hundred" if is_whole else ways[0]
        ways += [military, f"oh {military}", f"zero {military}"] if hour < 10 else [military]
        (spoken,) = _time(str(hour % 12 or 12), minutes, "p" if 12 < hour < 24 else "a")
        ways += map(Guess, _clock(hour % 12 or 12, minutes) + spoken[:2])
    if is_whole and hour % 12 == 0:
        is_noon = hour == 12 and half_day != "a"
        ways += map(Guess, ["noon", "midday"] if is_noon else ["midnight"])
    return [ways]


def _duration(*parts: str) -> Choices:
    """Such as "1:05:30", which may be a time of day too."""
    counts = [amount(part)[0] for part in parts]
    units = zip(counts, ("hour", "minute", "second"), strict=True)
    *larger, last = [f"{count} {unit}{'s' * (count != 'one')}" for count, unit in units if count != "zero"] or ["zero"]
    clock = _time(*parts[:2])[0][:4]
    ends = [""] if parts[2] == "00" else [*any_number(parts[2])[:2], f"and {counts[2]} seconds"]
    ways = [f"{way} {end}" for way in clock for end in ends]
    return [[*ways, " ".join([*larger, last]), " ".join([*larger, *["and"] * bool(larger), last])]]


READERS: Readers = {
    rf"{_START}{_YEAR}([-/.]){_NUMBERED}[-/.]{_DAY_NUMBER}(?![0-9]|[./][0-9])": _year_first,
    rf"{_START}(?<![0-9]-)([0-3]?[0-9])([-/.])([0-3]?[0-9])[-/.]{_ANY_YEAR}": _date,
    rf"{_START}{_DAY_NUMBER}[-/.]?{_MONTH}[-/]?{_ANY_YEAR}": (
        lambda day, month, year: [_named_day(month, day, day_first=True), _year(year)]
    ),
    rf"{_MONTH}[-/]{_DAY_NUMBER}[-/]{_ANY_YEAR}": lambda month, day, year: [_named_day(month, day), _year(year)],
    rf"{_START}{_YEAR}[-/]{_MONTH}[-/]{_DAY_NUMBER}(?![0-9])": (
        lambda year, month, day: _year_first(year, "-", str(MONTHS.index(_month_names(month)[0]) + 1), day)
    ),
    rf"{_START}{_NUMBERED}/{_YEAR}(?![0-9/])": (
        lambda month, year: [[MONTHS[int(month) - 1], *any_number(month)], ["", "of", "slash"], _year(year)]
    ),
    r"([012]?[0-9]):([0-5][0-9]):([0-5][0-9])(?![0-9])": _duration,
    r"(1[0-2]|0?[1-9])(?:[:.]?([0-5][0-9]))? ?([ap])(?:\. ?)?m\b": _time,
    r"([012]?[0-9]):([0-5][0-9])(?![0-9])": _time,
    r"(?<![\w-])(1[0-2]|[1-9])[-\u2013](?=[0-9:]{1,5} ?[ap]\.?m\b)": lambda hour: [amount(hour), ["to", "", "until"]],
    rf"{_MONTH} {_DAY}[-\u2013]{_DAY}": lambda month, first, _, last, __: [_month_names(month), *_days(first, last)],
    rf"{_DAY}[-\u2013]{_DAY} {_MONTH}": (
        lambda first, _, last, __, month: [*_days(first, last), ["of", ""], _month_names(month)]
    ),
    rf"{_MONTH}[ -]{_DAY}": lambda month, day, suffix: [_named_day(month, day, suffix)],
    rf"{_MONTH},?[ -]{_YEAR}(?![0-9])": lambda month, year: [_month_names(month), ["", "of"], _year(year)],
    rf"{_DAY} of {_MONTH}": (
        lambda day, suffix, month: [ordinal(day) + amount(day) * (not suffix), ["of"], _month_names(month)]
    ),
    rf"{_DAY}[ -]{_MONTH}": lambda day, suffix, month: [_named_day(month, day, suffix, day_first=True)],
}
