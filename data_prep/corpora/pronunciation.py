"""Caricatures of accents, as rules that turn American phonemes into others. The names are espeak-ng's."""

import re

from speech_da.data_prep.corpora.espeak import phonemes_of

_REPLACED = {
    "US": "",
    # No "th" or "v", no lax vowels, and an "l" that closes a syllable as a vowel.
    "CN": "T=s D=z v=w Z=S I=i I2=i I#=i U=u a=E aa=A: V=A: t#=t @L=oU",
    # A stop for "th", "v" for "w", a tapped "r", and pure vowels for glides.
    "IN": "T=t[ t#=t w=v r=* r-=* eI=e: oU=o: 0=O O2=O aa=A:",
}
_RULES = {accent: dict(rule.split("=") for rule in rules.split()) for accent, rules in _REPLACED.items()}
# A vowel is added after these: a stop that ends a word, or the first of two consonants, as in "filam" for "film".
_BEFORE_A_VOWEL = {"CN": r"\|[pbtdkg]$", "IN": r"(?<![^|])(?:[lkgbt]|t\[)(?=\|[lkzst*](?:\||$))"}


def pronounced(text: str, accent: str) -> str:
    """What `speak` takes in place of `text`."""
    words = []
    for sounds in phonemes_of(text):
        word = re.sub(r"[^',|]+", lambda found: _RULES[accent].get(found[0], found[0]), "|".join(sounds))
        words.append(re.sub(_BEFORE_A_VOWEL[accent], r"\g<0>|@", word) if accent in _BEFORE_A_VOWEL else word)
    return f"[[{' '.join(words)}]]"
