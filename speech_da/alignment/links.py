"""Tells a model's mistakes, which are the lessons, from a typist's, which would be wrong ones.

A misheard name takes about as many letters as the typed one. A skipped, added or reworded passage does not, or is long.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from rapidfuzz.distance import Indel

from speech_da.alignment.aligned import Cause
from speech_da.alignment.pairing import MOST_WORDS, anchors, are_alike, closest_pairs
from speech_da.alignment.tokens import Token, first_sayings
from speech_da.typed_lines import ends_sentence

_SURE = 0.8  # a confidence
_SPARE_LETTERS, _SPARE_SHARE = 9, 0.25  # by which a mishearing may be longer or shorter
_LETTERS_A_DIGIT = 7  # a number can be said in many ways
_LONGEST_NAME = 3  # words. More must resemble what was heard.
_REPEATED_WITHIN = 8  # words
_RESEMBLES, _RESEMBLES_IF_SURE = 0.5, 0.6  # unrelated phrases share about 0.4 of their letters


class Link(NamedTuple):
    """Typed words and the heard ones in their place. Either may be none. `cause` says why no clip may hold them."""

    typed: range
    heard: range
    cause: Cause | None = None


def links_between(typed: Sequence[Token], heard: Sequence[Token]) -> list[Link]:
    """They hold each word of both texts once, in order."""
    return list(_Texts(typed, heard).links())


class _Texts:
    def __init__(self, typed: Sequence[Token], heard: Sequence[Token]) -> None:
        self._typed, self._heard = typed, heard
        self._typed_keys, self._heard_keys = ([token.key for token in side] for side in (typed, heard))
        self._typed_first, self._heard_first = first_sayings(typed), first_sayings(heard)

    def links(self) -> Iterator[Link]:
        ends = len(self._typed), len(self._heard)
        for (i, j), (next_i, next_j) in pairwise([(-1, -1), *anchors(self._typed_keys, self._heard_keys), ends]):
            if next_i - i > 1 or next_j - j > 1:
                yield from self._between_anchors(range(i + 1, next_i), range(j + 1, next_j))
            if (next_i, next_j) != ends:
                yield _pair(next_i, next_j)

    def _between_anchors(self, typed: range, heard: range) -> Iterator[Link]:
        """Judged as a whole first, since any two passages have some small words in common."""
        closing = []
        while typed and heard and self._is_pair(typed[0], heard[0]):
            yield _pair(typed[0], heard[0])
            typed, heard = typed[1:], heard[1:]
        while typed and heard and self._is_pair(typed[-1], heard[-1]):
            closing.append(_pair(typed[-1], heard[-1]))
            typed, heard = typed[:-1], heard[:-1]
        if cause := self._passage_fault(typed, heard):
            yield Link(typed, heard, cause)
        else:
            pairs = closest_pairs([self._typed_keys[i] for i in typed], [self._heard_keys[j] for j in heard])
            pairs = [(i, j) for i, j in pairs if self._is_pair(typed[i], heard[j])]
            for (i, j), (next_i, next_j) in pairwise([(-1, -1), *pairs, (len(typed), len(heard))]):
                yield from self._difference(typed[i + 1 : next_i], heard[j + 1 : next_j])
                if next_i < len(typed):
                    yield _pair(typed[next_i], heard[next_j])
        yield from reversed(closing)

    def _is_pair(self, i: int, j: int) -> bool:
        """Alike, and neither is just a part of the other, as "counter" is of "over-the-counter"."""
        ours, theirs = self._typed_keys[i], self._heard_keys[j]
        longer = [(ours, each) for each in _with_neighbours(self._heard_keys, j)]
        longer += [(each, theirs) for each in _with_neighbours(self._typed_keys, i)]
        distance = Indel.distance(ours, theirs)
        return are_alike(ours, theirs) and all(Indel.distance(*pair) >= distance for pair in longer)

    def _difference(self, typed: range, heard: range) -> Iterator[Link]:
        if not (typed or heard):
            return
        is_long = min(len(typed), len(heard)) > MOST_WORDS
        cause = Cause.REWORDED if is_long else self._passage_fault(typed, heard)
        if not all(self._typed_keys[i] for i in typed):
            cause = Cause.INAUDIBLE
        elif not cause and any(self._is_dropped(j, typed, heard) for j in self._real_heard(heard)):
            cause = Cause.SKIPPED
        if typed or cause:
            yield Link(typed, heard, cause)
        else:  # a clip may end before, among or after fillers
            yield from (Link(typed, range(j, j + 1)) for j in heard)

    def _passage_fault(self, typed: range, heard: range) -> Cause | None:
        words, said = self._real_typed(typed), [self._heard[j] for j in self._real_heard(heard)]
        ours, theirs = ("".join(token.key for token in side) for side in (words, said))
        digits = sum(character.isdecimal() for token in (*words, *said) for character in token.written)
        spare = _SPARE_LETTERS + _SPARE_SHARE * max(len(ours), len(theirs)) + _LETTERS_A_DIGIT * digits
        is_doubted = any(token.confidence < _SURE for token in said)
        has_name = any(token.written.istitle() and len(token.key) > 2 for token in words[1:])
        may_be_a_name = len(words) < _LONGEST_NAME + digits + (is_doubted or has_name)
        if not said:  # models do drop a few words, but seldom a sentence
            is_mistake = len(words) < _LONGEST_NAME or not self._is_sentence(typed)
        elif not words:
            is_mistake = len(said) == 1
        else:
            resembles = Indel.normalized_similarity(ours, theirs) >= (_RESEMBLES if is_doubted else _RESEMBLES_IF_SURE)
            is_mistake = may_be_a_name or resembles
        if is_mistake and abs(len(theirs) - len(ours)) <= spare:
            return None
        if not all(token.key for token in words):
            return Cause.INAUDIBLE
        if min(len(words), len(said)) >= _LONGEST_NAME:
            return Cause.REWORDED
        return Cause.SKIPPED if len(theirs) > len(ours) else Cause.ADDED

    def _is_sentence(self, typed: range) -> bool:
        return all(i < 0 or ends_sentence(self._typed[i].written) for i in (typed.start - 1, typed.stop - 1))

    def _is_dropped(self, place: int, typed: range, heard: range) -> bool:
        """Whether the model is sure of a word that is no part of any typed one, as "any" is of "anymore"."""
        if self._heard[place].confidence < _SURE:
            return False
        near_typed, near_heard = (range(max(0, side.start - 1), side.stop + 1) for side in (typed, heard))
        ours = "".join(self._typed_keys[near_typed.start : near_typed.stop])
        before, after = self._heard_keys[near_heard.start : place], self._heard_keys[place + 1 : near_heard.stop]
        word = self._heard_keys[place]
        with_it, without = (Indel.distance(ours, "".join([*before, each, *after])) for each in (word, ""))
        if with_it - without < len(word):
            return False
        rest = "".join(self._heard_keys[j] for j in self._real_heard(heard) if j != place)
        words = "".join(token.key for token in self._real_typed(typed))
        return not words or are_alike(words, rest)  # or it may be a piece of a misheard name

    def _real_typed(self, places: range) -> list[Token]:
        return [self._typed[i] for i in _real(self._typed, self._typed_first, places)]

    def _real_heard(self, places: range) -> list[int]:
        return _real(self._heard, self._heard_first, places)


def _real(tokens: Sequence[Token], first: Sequence[int], places: range) -> list[int]:
    """Less fillers, repeats, and what is said again just outside `places`."""
    later = {first[n] for n in range(places.stop, min(len(tokens), places.stop + _REPEATED_WITHIN))}
    return [n for n in places if not tokens[n].is_filler and first[n] == n and n not in later]


def _with_neighbours(keys: Sequence[str], place: int) -> list[str]:
    return ["".join(keys[max(0, place - 1) : place + 1]), "".join(keys[place : place + 2])]


def _pair(typed: int, heard: int) -> Link:
    return Link(range(typed, typed + 1), range(heard, heard + 1))
