"""Finds the terms of a trade in its documents: words that recur there, and are rare in general English."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from rapidfuzz import process
from rapidfuzz.distance import OSA

from speech_da.decoding.english import english
from speech_da.text.normalising import bare_words, lower_case, without_tags

MOST_TERMS = 1000  # a longer list brings in more wrong words than right ones
_RARE = -13.5  # nats in general English: about one word in a million
_LEAST_LETTERS, _LEAST_OF_A_NAME, _MOST_LETTERS = 5, 3, 40
_ENGLISH_SHARE = 0.45  # of the words are common English ones, even in a text full of jargon
_TYPO_RATIO = 4  # how many times as often a word is spelled rightly as in one wrong way
_WORD = re.compile(r"[^\W\d_][^\W_]*(?:(?<=^[OD])'[^\W\d_]+)?")
_DRAWN_OUT = re.compile(r"(\D)\1\1|^[aeou]*[hm]+$|^(..+)\2$")  # "sooo", "uhm", "haha"


def terms_in(sentences: Iterable[str]) -> list[str]:
    """In alphabetical order and in their written case. In another language, only acronyms can be told from the rest."""
    counts, forms = Counter[str](), defaultdict[str, Counter[str]](Counter)
    for sentence in dict.fromkeys(sentences):  # a template's line, or a second copy, is no more evidence
        written = [word.removesuffix("'s") for word in bare_words(without_tags(sentence))]
        counts.update({*map(lower_case, written)})
        if not (sentence.isupper() or sentence.istitle()):  # a heading, whose capitals tell nothing
            for place, word in enumerate(written):
                if place or _has_inner_capital(word):
                    forms[lower_case(word)][word] += 1
    rarity = {word: english().log_prob(word, ()) for word in counts}
    is_english = sum(counts[word] for word in counts if english().are_common([word])) >= _ENGLISH_SHARE * counts.total()
    found: list[str] = []
    for word, count in counts.most_common():
        if count < 2 or len(found) == MOST_TERMS:
            break
        form = max(forms[word], key=lambda each: (forms[word][each], each), default=word)
        is_rare = (rarity[word] or _RARE - 1) < _RARE
        if is_rare and _is_whole(form) and (_has_inner_capital(form) or is_english):
            is_sure = rarity[word] is not None or _has_inner_capital(form)
            found += [form] if is_sure or not _is_slip(word, counts) else []
    return sorted(found, key=str.casefold)


def _has_inner_capital(word: str) -> bool:
    return word[1:] != word[1:].lower()


def _is_whole(form: str) -> bool:
    least = _LEAST_LETTERS if form.islower() else _LEAST_OF_A_NAME
    return least <= len(form) <= _MOST_LETTERS and bool(_WORD.fullmatch(form)) and not _DRAWN_OUT.search(form.lower())


def _is_slip(word: str, counts: Mapping[str, int]) -> bool:
    """Whether a word outside the dictionary is one letter from a far commoner one, its start, or two run together."""
    if word.endswith("s") and english().are_common([word[:-1]]):  # "thats"
        return True
    commoner = [other for other, count in counts.items() if count >= _TYPO_RATIO * counts[word]]
    near = process.extract(word, commoner, scorer=OSA.distance, score_cutoff=1, limit=None)
    if any(word != f"{other}s" and other != f"{word}s" for other, *_ in near):
        return True
    is_cut_off = any(other.startswith(word) and other != f"{word}s" for other in commoner)
    halves = ([word[:cut], word[cut:]] for cut in range(2, len(word) - 1))
    return is_cut_off or any(map(english().is_ordinary, halves))
