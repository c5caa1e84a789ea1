"""The ways to say a sum of money: "$4.99", "$2.5B", "$5-10 million", "20 EUR"."""

import re
from itertools import product

from speech_da.text.measures import PER, after_article, per, singular
from speech_da.text.numbers import AMOUNT, Choices, Guess, Readers, amount, any_number

SIGNS = "$£€¥₹₩¢"
_CURRENCIES = {
    "$": "dollars", "£": "pounds", "€": "euros", "¥": "yen|yuan", "₹": "rupees", "₩": "won", "¢": "cents",
    "us$": "u s dollars|us dollars|dollars", "a$": "australian dollars|dollars", "c$": "canadian dollars|dollars",
    "nz$": "new zealand dollars|dollars", "hk$": "hong kong dollars|dollars", "usd": "dollars|u s dollars|us dollars",
    "cad": "canadian dollars|dollars", "aud": "australian dollars|dollars", "eur": "euros", "gbp": "pounds",
    "chf": "swiss francs|francs", "jpy": "yen", "cny": "yuan", "inr": "rupees", "rs": "rupees",
}  # fmt: skip
_COINS = {"pounds": ["pence", "p"], "rupees": ["paise"]}
_SCALES = {
    "k": "thousand",
    **dict.fromkeys(["m", "mm", "mn", "mil", "mln"], "million"),
    **dict.fromkeys(["b", "bn", "bil", "bln"], "billion"),
    **dict.fromkeys(["t", "tn", "trn"], "trillion"),
    **{word: word for word in ("hundred", "thousand", "million", "billion", "trillion", "grand", "lakh", "crore")},
}

_CODE = "USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD"
_BEFORE = rf"(?:\b(?:US|A|C|NZ|HK)\$|[$£€¥₹₩]|\b(?:(?!CAD)(?:{_CODE})|(?-i:Rs)\.?))"  # "CAD 2" may be a diagnosis
# A letter that stands apart may begin something else: "a $5 T-shirt".
_SCALE = rf"(?:(?: (?![a-z][-&'\u2019][a-z]|t\b)|-(?=[a-z]{{4}}))?({'|'.join(_SCALES)})\b)?"
_SUM = rf" ?({AMOUNT}){_SCALE}"
_SAID_TWICE = r"(?: (?:dollars|euros|USD)\b)?"
# After a word, a number is the other end of a range only if it is money too: not in "$5 to 10 people".
_TO = rf"([-\u2013](?=[$£€¥₹₩]?[0-9])|(?: (?:to|or|[-\u2013]) (?=[$£€¥₹₩]|{AMOUNT} ?(?:[mb]illion|thousand|[kmb])\b)))"


def _names(currency: str) -> list[str]:
    code = currency.rstrip(".")
    return _CURRENCIES[code].split("|") + ([code, " ".join(code)] if code.isalpha() else [])


def _sum(currency: str, written: str, scale: str = "") -> list[str]:
    names = _names(currency)
    whole, _, cents = written.partition(".")
    if scale == "grand":
        return _joined(amount(written), [scale])
    if scale:
        slang = [scale, "grand"] if scale == "k" else [scale] * (_SCALES[scale] != scale)
        return _joined(amount(written), [_SCALES[scale]], names) + _guesses(amount(written), slang)
    if len(cents) > 2 or (cents and currency in ("¢", "¥", "₩")):
        return _joined(amount(written), names)
    sums = _joined(["one", "a"], singular(names)) if whole == "1" else _joined(amount(whole or "0"), names)
    if not cents.strip("0"):
        return sums
    cents = cents.ljust(2, "0")
    small = amount(cents)[0]
    change = _joined([small], _COINS.get(names[0], ["cent" if small == "one" else "cents"]))
    if not whole.strip("0"):
        return change
    tag = f"oh {small}" if cents < "10" else small
    ways = _joined(sums, [small, *_joined(["and"], change), *change]) + _joined(amount(written)[:1], names)
    return ways + _guesses(amount(whole) + ["a dollar"] * (whole == "1" and currency == "$"), [tag])


def _money(currency: str, low: str, low_scale: str, joint: str, other: str, high: str, scale: str) -> Choices:
    """One sum or, with a `joint`, a range. Its currency, and a scale that is written once, are mostly said once."""
    lows, joint = _sum(currency, low, low_scale), joint.strip()
    if not joint:
        return [lows]
    if other and not currency.endswith(other):
        return [lows, [joint], _sum(other, high, scale)]
    if low_scale:
        lows = _joined(amount(low), [_SCALES[low_scale]]) + lows + amount(low) * (low_scale == scale)
    elif scale:
        lows = amount(low) + _joined(amount(low), [_SCALES[scale]]) + lows
    elif not re.search(r"\.0*[1-9]", low):
        lows = amount(low) + lows
    return [lows, [joint] if joint.isalpha() else ["to", ""], _sum(currency, high, scale)]


def _after_article(article: str, *parts: str) -> Choices:
    return after_article(article, _money(*parts))


def _between(*parts: str) -> Choices:
    return [["between"], *_money(*parts)]


def _rate(*parts: str) -> Choices:
    return _money(*parts[:-1]) + per(parts[-1])


def _shorthand(written: str, scale: str) -> Choices:
    """Without a currency, a letter may be only that: "flat 5B", "a 10k run"."""
    ways = [scale, _SCALES[scale]]
    return [any_number(written), ways[::-1] if "." in written or len(scale) > 1 else ways]


def _joined(*parts: list[str]) -> list[str]:
    return [" ".join(way) for way in product(*parts)]


def _guesses(*parts: list[str]) -> list[str]:
    return [Guess(way) for way in _joined(*parts)]


_MONEY = rf"({_BEFORE}){_SUM}(?:{_TO}({_BEFORE})?{_SUM})?{_SAID_TWICE}"
READERS: Readers = {
    rf"\b(an?|the) {_MONEY}(?!/)": _after_article,
    rf"\bbetween ({_BEFORE}){_SUM} (and) ({_BEFORE})?{_SUM}": _between,
    rf"{_MONEY}{PER}": _rate,
    rf"({AMOUNT}){_SCALE} ?([{SIGNS}](?! ?[0-9])|(?:{_CODE})\b){PER}": (
        lambda written, scale, currency, rate: [_sum(currency, written, scale), *per(rate)]
    ),
    rf"(?<!\w)({AMOUNT})((?-i:[MB])|k|bn|mn|tn)\b": _shorthand,
    r"(?<!\w)([0-9]{1,2})(?-i:p)\b": lambda written: [amount(written), ["p", "pence"]],
    f"([{SIGNS}])": lambda sign: [_names(sign)],
}
