"""What can be told of a text's language and script from its letters."""

import re
import unicodedata
from functools import cache
from pathlib import Path

# Thai and Lao, Burmese, Khmer, kana, and Chinese characters.
_UNSPACED = (
    "\u0e01-\u0eff\u1000-\u109f\u1780-\u17d3\u3005-\u3007\u3041-\u30fa\u30fc-\u30ff\u31f0-\u31ff"
    "\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U000323af"
)
_MARKS = "".join(
    c for c in map(chr, [*range(0xE01, 0x10A0), *range(0x1780, 0x17D4)]) if unicodedata.category(c)[0] == "M"
)
_CLOSING = r"\u3099\u309a\uff9e\uff9f.,;:!?)…”»、。」』》〉\uff09\uff0c\uff01\uff1a\uff1b\uff1f\u104a\u104b\u17d4"
_OPENING = "(“«「『《〈\uff08"
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]")
_UNIT = re.compile(
    f"[{_OPENING}\u0e40-\u0e44\u0ec0-\u0ec4]*[{_UNSPACED}][{_MARKS}{_CLOSING}]*|(?:(?![{_OPENING}]*[{_UNSPACED}]).)+"
)
_WORD = re.compile(r"[^\W\d_]+")
_BEYOND_LATIN = re.compile(r"[^\W\d_\x00-\u02ff\u1e00-\u1eff]")
_ENGLISH = frozenset(
    """the and of to is it that for you with on at are this have from they we he she be my your not but i please or if
    by what how our his her had has were would can one two three four five seven eight nine ten twenty hundred
    thousand about after any been before each get just many more much need new next now only out some up very
    day days week weeks month months year years hour hours people time times call street road room""".split()  # noqa: SIM905
)
# Common in French, Spanish, Portuguese, German, Dutch or Italian, and rare in English and its names.
_FOREIGN = frozenset(
    """le la les du et une un je il elle nous vous dans pour avec sont que de el una en es por para tengo uma em der
    das und ist ein eine ich wir sie nicht mit sind habe het een ik che sono deux trois quatre cinq dos tres cuatro
    cinco dois quatro zwei drei vier""".split()  # noqa: SIM905
)
_ENGLISH_SPELLING = re.compile("[a-z]*ght[a-z]*|(?:wh|th[aeiou])[a-z]+")
_LOANWORDS = """café résumé resumé fiancée? naïve naïveté cliché entrée sautée?d? soufflé purée?d? crème brûlée crêpe
    pâté rosé frappé flambé canapé consommé éclair gruyère jalapeño piña piñata açaí décor façade matinée soirée
    protégée? attaché touché passé blasé risqué exposé communiqué première début fête château ménière doppelgänger
    voilà coöperate naïvely""".split()  # noqa: SIM905
# English borrows these, so they point to another language only if the words around them are not English.
_BORROWED = re.compile(
    rf"""\b(?:(?i:(?:{"|".join(_LOANWORDS)})s?|déjà[ ]vu|[àa][ ]la[ ](?:carte|mode)|vis-à-vis|et[ ](?:al|cetera)
    |en[ -](?:route|suite|masse)|de[ ](?:facto|novo)|cul[ -]de[ -]sac|el[ ]niño|la[ ]niña|van[ ]der?|^pour)
    |[\u00b5\u03bc][glLm]|[\u03b1-\u03b4]|(?<=['\u2019])em|(?<=\w\.)(?:de|es)|[A-Z]{{2,3}}
    |(?:El|L[ae]|Les|D[eu]|Dos|Tres)(?=[ ](?:[a-z]{{2}}[ ])?[A-ZÀ-Þ])  # El Paso
    |[A-ZÀ-Þ]\w+[ ]d[eu](?:[ ]la)?(?=[ ][A-ZÀ-Þ]))\b  # Rio de Janeiro""",
    re.VERBOSE,
)


def is_unspaced(text: str) -> bool:
    """Whether it has a letter of a script that puts no spaces between words."""
    return not text.isascii() and bool(_IS_UNSPACED.search(text))


def units_of(word: str) -> list[str]:
    """The word itself or, in a script without spaces, each of its characters with their marks."""
    return _UNIT.findall(word) if is_unspaced(word) else [word]


def may_be_english(text: str) -> bool:
    """True unless more of its words point to another language than to English. A name points nowhere."""
    if text.isupper():
        text = text.lower()
    if _foreign_lead(text) <= 0:
        return True
    own = _BORROWED.sub(" ", text)
    if _foreign_lead(own) > 0:
        return False
    words = [word.lower() for word in _WORD.findall(own) if word.islower() or text.startswith(word)]
    return not words or 2 * sum(word in english_words() for word in words) > len(words)


def _foreign_lead(text: str) -> int:
    """How many more of its words point to another language than to English."""
    lead = 0
    for word in _WORD.findall(text):
        is_accented = word.islower() and word.isalpha() and not word.isascii()
        lead += word.lower() in _FOREIGN or is_accented or bool(_BEYOND_LATIN.search(word))
        lead -= word.lower() in _ENGLISH or bool(_ENGLISH_SPELLING.fullmatch(word))
    return lead


@cache
def english_words() -> frozenset[str]:
    import pocketsphinx  # its pronouncing dictionary

    lines = Path(pocketsphinx.get_model_path("en-us/cmudict-en-us.dict")).read_text(encoding="utf-8").splitlines()
    return frozenset(line.partition(" ")[0] for line in lines)
