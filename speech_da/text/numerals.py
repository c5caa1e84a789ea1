"""The ways to say a Roman numeral. Most are words or initials too, so the word before one has to show what it is."""

from itertools import product

from speech_da.text.numbers import Choices, Readers, amount, any_number, ordinal

_PLACES = [
    ["", one, one * 2, one * 3, one + five, five, five + one, five + one * 2, five + one * 3, one + ten]
    for one, five, ten in ("cdm", "xlc", "ivx")
]
_VALUES = {"".join(places): value for value, places in enumerate(product(["", "m", "mm"], *_PLACES))}

_GRADED = "type|stage|phase|grade|class|level|tier|category|schedule|factor"
_COUNTED = f"{_GRADED}|chapter|part|volume|book|act|scene|section|article|title|appendix|episode|division|war|bowl"
_TITLES = "king|queen|pope|emperor|empress|tsar|czar|kaiser"
_RULERS = """henry edward george charles james william richard john elizabeth mary louis philip frederick wilhelm peter
    alexander nicholas catherine ivan napoleon paul pius leo benedict gregory clement innocent ramses""".split()  # noqa: SIM905

_ONES = "(?:IX|IV|V?I{0,3})"
_WHOLE_WORD = r"(?![\w&]|['\u2019.][a-z])"
_POSSESSIVE = rf"(['\u2019]s)?{_WHOLE_WORD}"
_NOT_A_DRIP = r"(?!IV (?:fluid|antibiotic|drug|drip|line|access|med|dose|push|bag|infusion|contrast|iron|therapy))"
# In capitals or without any: "Xi" and "Vi" are names.
_LONG = rf"{_NOT_A_DRIP}(?-i:(?=[IVX]{{2}})X{{0,3}}{_ONES}|(?=[ivx]{{2}})x{{0,3}}{_ONES.lower()})"
_LARGE = rf"(?-i:(?=X?L[IVX]|XL)(?:XL|LX{{0,3}}){_ONES})"
_YEAR = rf"(?-i:(?=[A-Z]{{4}})(?:MCM|MDC{{0,3}}|MM)(?:XC|XL|L?X{{0,3}}){_ONES})"
_NO_VERB = r"(?![ ,]+(?:I|am|was|have|had|will|would|can|could|did|do|think|thought|like|read|[a-z]+ed)\b)"


def _ways(numeral: str, likeliest: str) -> list[str]:
    value = str(_VALUES[numeral])
    nth = ordinal(value)[0]
    kinds = {"count": amount(value), "rank": [f"the {nth}", nth], "letters": [numeral, " ".join(numeral)]}
    return kinds[likeliest] + [way for ways in kinds.values() for way in ways]


def _counted(noun: str, numeral: str, after: str = "") -> Choices:
    return [[noun], _ways(numeral, "count"), *[[after]] * bool(after)]


def _ruler(name: str, numeral: str, possessive: str) -> Choices:
    return [[name], [way + "'s" * bool(possessive) for way in _ways(numeral, "rank")]]


def _doubtful(name: str, numeral: str) -> Choices:
    return [[name], _ways(numeral, "letters")]


READERS: Readers = {
    rf"\b({_COUNTED}) ({_LONG}|{_LARGE}|(?-i:V))([abc]?){_WHOLE_WORD}": _counted,
    r"\b(?-i:WW(II?|[12]))\b": lambda n: [["world war", "w w", "ww"], amount(str(_VALUES.get(n, n)))],
    rf"\b(world war) (I){_WHOLE_WORD}": _counted,
    rf"\b((?-i:{_COUNTED.title()})) (?-i:([IX])){_WHOLE_WORD}{_NO_VERB}": _counted,
    rf"\b({_GRADED}) (?-i:(I))(?: (diabet\w+|cancer|trials?|study|studies|error)\b|(?=\.?$))": _counted,
    rf"\b((?:{_TITLES}) (?:(?-i:[A-Z][a-z]+) ){{1,2}})({_LONG}|(?-i:[IVX])){_POSSESSIVE}": _ruler,
    rf"\b({'|'.join(_RULERS)}) ({_LONG}|(?-i:V(?!\.? [A-Z]))){_POSSESSIVE}": _ruler,
    rf"\b((?-i:{'|'.join(_RULERS).title()})) (?-i:([IVX])){_WHOLE_WORD}": _doubtful,
    rf"\b((?-i:[A-Z][a-z]+)) (?-i:(IV|VI|XI)){_WHOLE_WORD}(?! [a-z])": _doubtful,
    rf"(?<![\w-])(?!(?:IV|VI|XI|X+)\b)((?-i:(?=[IVX])){_LONG}){_WHOLE_WORD}": lambda numeral: [_ways(numeral, "count")],
    rf"\b({_YEAR}){_WHOLE_WORD}": lambda numeral: [any_number(str(_VALUES[numeral])) + _ways(numeral, "letters")],
}
