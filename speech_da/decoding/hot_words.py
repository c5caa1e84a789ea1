"""Names and phrases to favour: their files, and their spelling in a model's letters."""

import logging
import math
import os
import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import accumulate
from pathlib import Path

from speech_da.decoding.english import english
from speech_da.decoding.language import LanguageModel
from speech_da.decoding.letters import letters_of
from speech_da.decoding.paths import Step
from speech_da.errors import InputError, bullet_list, raise_problems
from speech_da.files import read_lines
from speech_da.text import Vocabulary, normalise
from speech_da.text.term_errors import score_hot_words as score_hot_words  # the manual shows it here

log = logging.getLogger(__name__)

MAX_CHARACTERS = 100
_CHANCE_LETTERS, _USUAL_LETTERS, _MOST_LETTERS = 3, 8, 12  # worth nothing, one bonus, and the most
_USUAL_PHRASES = 1000
_FAVOURED_SHARE, _LIKELY = 0.5, -14.0  # of the bonus, for a term that has so many nats in the language model
_LEAST_WORTH = 0.001  # enough to respell a phrase that was heard exactly
_SURE = math.log(0.99)
_NO_PLAIN_PLURAL = ("ss", "us", "is", "ies", "y", "x", "h", "ing", "ed")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1b]")


def read_hot_words(path: str | os.PathLike[str]) -> list[str]:
    """The word or phrase on each line. There must be some."""
    if not (phrases := read_phrases(path)):
        raise InputError(f"{path}: holds no hot words. Put a word or a phrase on each line.")
    return phrases


def read_phrases(path: str | os.PathLike[str]) -> list[str]:
    phrases, problems = [], []
    for number, line in read_lines(Path(path)):
        if _CONTROL.search(line):
            raise InputError(f"{path}:{number}: holds control characters. Save it as plain UTF-8 text.")
        if len(phrase := line.strip()) > MAX_CHARACTERS or "\t" in phrase:
            problems.append(
                f"{path}:{number}: has columns or over {MAX_CHARACTERS} characters. Give one phrase a line."
            )
        elif normalise(phrase):  # a blank line or a rule is passed over
            phrases.append(phrase)
    raise_problems(problems)
    return phrases_in(phrases)


def phrases_in(hot_words: str | Iterable[str]) -> list[str]:
    """Each once. A single string is one phrase."""
    phrases = [hot_words] if isinstance(hot_words, str) else hot_words
    return list(dict.fromkeys(" ".join(phrase.split()) for phrase in phrases))


class HotWords:
    """`by_letters` finds a phrase by its letters without spaces, since a model may hear "xiao ming" for "Xiaoming".

    `longest` has each start of those letters, with the length of the longest phrase that starts so. `phrases` are the
    hot words. `terms` are found and written alike, but earn less where the language `model` favours them already.
    """

    def __init__(
        self,
        hot_words: str | Iterable[str],
        vocabulary: Vocabulary,
        terms: Iterable[str] = (),
        model: LanguageModel | None = None,
    ) -> None:
        self.phrases, self._letters = phrases_in(hot_words), letters_of(vocabulary)
        self.terms = phrases_in(terms)
        self._hot = set(self.phrases)
        self._favoured = {term for term in self.terms if model and self._is_likely(term, model)} - self._hot
        self._has_style = vocabulary.has_style
        self.by_letters: dict[str, str] = {}
        problems = []
        for phrase in phrases_in([*self.phrases, *self.terms]):
            letters = "".join(self.words(phrase))
            if not letters:
                problems.append(f"The hot word {phrase!r} has no letters. Give a word or a phrase.")
            elif missing := ", ".join(map(repr, sorted(self._letters.unwritable(letters)))):
                problems.append(
                    f"The hot word {phrase!r} holds {missing}, which the model cannot write. Spell it as it is said."
                )
            else:
                self.by_letters.setdefault(letters, phrase)
        self.writable = [phrase for phrase in self.by_letters.values() if phrase in self._hot]
        if self.phrases and not self.writable:
            raise_problems(problems)
        if problems:
            log.warning("Leaving out %d of the hot words:%s", len(problems), bullet_list(problems))
        self._are_all_favoured = len(self._favoured) == len(self.terms)
        for term in [phrase for phrase in self.by_letters.values() if phrase not in self._hot]:
            if other := _other_number(term):  # or "inhalers" in the documents would overrule a spoken "inhaler"
                self.by_letters.setdefault("".join(self.words(other)), other)
                self._favoured |= {other} if term in self._favoured else set()
        for letters, phrase in list(self.by_letters.items()):
            if not letters.isascii():  # a model that could write "Zoë" may still write "Zoe"
                self.by_letters.setdefault(normalise(letters).replace(" ", ""), phrase)
        self.longest = {
            letters[:length]: len(letters)
            for letters in sorted(self.by_letters, key=len)
            for length in range(len(letters) + 1)
        }

    def words(self, phrase: str) -> list[str]:
        """As a language model sees them."""
        return [word for part in self._letters.plain(phrase).split() if (word := part.strip("'"))]

    def worth(self, letters: int, extra_spaces: int = 0, phrase: str | None = None) -> float:
        """How many bonuses a phrase earns. The shorter it is and the longer the list, the likelier a chance match.

        Without `phrase`, it is the most that any could earn.
        """
        is_hot = phrase in self._hot if phrase else bool(self._hot)
        is_favoured = phrase in self._favoured if phrase else not is_hot and self._are_all_favoured
        listed, share = len(self.phrases) + (0 if is_hot else len(self.terms)), _FAVOURED_SHARE if is_favoured else 1
        telling = min(letters, _MOST_LETTERS) - _CHANCE_LETTERS + math.log(_USUAL_PHRASES / listed) / 3
        usual = _USUAL_LETTERS - _CHANCE_LETTERS
        return max(_LEAST_WORTH, share * telling / usual) - 2 * extra_spaces / usual

    def extra_spaces(self, phrase: str, heard: Sequence[Step]) -> int:
        """How many more words were heard than the phrase has."""
        return max(0, len(self.words(_text(heard))) - len(self.words(phrase)))

    def overrules_sure_words(self, letters: str, likeliest: Sequence[Step]) -> bool:
        """Whether the model is sure of other, common words on those frames: "significant", for "Insignificant"."""
        if any(step.log_prob < _SURE for step in likeliest if step.spoken):
            return False
        words = self.words(_text(likeliest))
        return "".join(words) != letters and english().are_common(words)

    def written(self, phrase: str, heard: Sequence[Step]) -> tuple[list[str], Sequence[Step]]:
        """The words and steps to write. An ordinary word sounds just like the name, so it stays as the model wrote it.

        That is "us" for "U.S.", but not "US", whose capitals show that the model took it for the name.
        """
        words, capitals = self.words(_text(heard)), _capitals(_text(heard))
        is_named = self._has_style and len(capitals) > 1 and capitals == _capitals(phrase)
        is_short = len(words) == 1 and len(words[0]) < _CHANCE_LETTERS  # and so a word in some language
        if not is_named and (is_short or english().is_ordinary(words)):
            return words, heard
        if not self._has_style and capitals and phrase not in self._hot:  # the model writes nothing but capitals
            phrase = phrase.upper()
        elif self._has_style and phrase.islower() and _text(heard).lstrip()[:1].isupper():  # it may open a sentence
            phrase = phrase[0].upper() + phrase[1:]
        return self.words(phrase), self._respelled(phrase, heard)

    def _is_likely(self, phrase: str, model: LanguageModel) -> bool:
        return sum(model.log_prob(word, ()) or -math.inf for word in self.words(phrase)) > _LIKELY

    def _respelled(self, phrase: str, heard: Sequence[Step]) -> list[Step]:
        """The same steps, writing the phrase as it was given. Each word goes to the step that has its first letter."""
        letters_by = list(accumulate(len(self._letters.plain(step.text).replace(" ", "")) for step in heard))
        opening = self._letters.plain(heard[0].text)
        texts = [heard[0].text[: len(opening) - len(opening.lstrip())], *[""] * (len(heard) - 1)]
        position = 0
        for word in phrase.split():
            texts[min(bisect_right(letters_by, position), len(heard) - 1)] += f" {word}" if position else word
            position += len("".join(self.words(word)))
        return [step._replace(text=text) for step, text in zip(heard, texts, strict=True)]


def _other_number(term: str) -> str | None:
    """The plural of a singular, or the singular of a plural, where an "s" is all that tells them apart."""
    if not (term.islower() and term.isascii() and term[-1].isalpha()) or term.endswith(_NO_PLAIN_PLURAL):
        return None
    return term[:-1] if term.endswith("s") else f"{term}s"


def _text(steps: Sequence[Step]) -> str:
    return "".join(step.text for step in steps)


def _capitals(text: str) -> str:
    return "".join(filter(str.isupper, text))
