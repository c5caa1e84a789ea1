"""Finds where a model missed a name or a term, and where it wrote one that was not said."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, product
from typing import NamedTuple

from speech_da.text.columns import Column, columns_of
from speech_da.text.normalising import normalise
from speech_da.text.scoring import compared_terms, score_transcript

_MOST_READINGS = 64
_SLACK = 3  # columns: a term that is right may be lined up askew, among words that are wrong


class TermError(NamedTuple):
    """`said` and `heard` are the words in the term's place. It covers these `places` of the reference."""

    term: str
    is_missed: bool
    said: str
    heard: str
    places: range


@dataclass(frozen=True)
class HotWordScore:
    """`recall` is None if no term was said, and `precision` if none was written. `missed` is commonest first."""

    recall: float | None
    precision: float | None
    missed: dict[str, int]

    @classmethod
    def of(cls, said: int, errors: Sequence[TermError]) -> "HotWordScore":
        missed = Counter(error.term for error in errors if error.is_missed)
        found = said - missed.total()
        written = found + len(errors) - missed.total()
        return cls(found / said if said else None, found / written if written else None, dict(missed.most_common()))


class TermFinder:
    """Knows each term in all of its readings, such as "GPT-4" as "g p t four". One string is one term."""

    def __init__(self, terms: str | Iterable[str]) -> None:
        self._terms: dict[tuple[str, ...], str] = {}
        for term in [terms] if isinstance(terms, str) else terms:
            for reading in filter(None, _readings(term)):
                self._terms.setdefault(reading, " ".join(term.split()))
        self._lengths = sorted(set(map(len, self._terms)), reverse=True)

    def errors(self, reference: str, hypothesis: str) -> tuple[int, list[TermError]]:
        """How many terms were said, and the errors in order. The texts are a `Score`'s."""
        columns = columns_of(reference, hypothesis)
        said, written = self._found([c.said for c in columns]), self._found([c.heard for c in columns])
        wrong = []
        for term in said | written:
            unmatched = list(written[term])
            lone = []
            for span in said[term]:  # those that are right in place go first, so that none takes another's match
                unmatched.remove(span) if span in unmatched else lone.append(span)
            for span in lone:
                near = next((other for other in unmatched if abs(other.start - span.start) <= _SLACK), None)
                unmatched.remove(near) if near else wrong.append(_error(term, True, span, columns))
            wrong += [_error(term, False, span, columns) for span in unmatched]
        return sum(map(len, said.values())), sorted(wrong, key=lambda error: error.places.start)

    def _found(self, words: Sequence[str]) -> defaultdict[str, list[range]]:
        """The columns that each term covers."""
        filled = [column for column, word in enumerate(words) if word]
        keys = [normalise(words[column]) for column in filled]
        found = defaultdict[str, list[range]](list)
        for start, length in product(range(len(keys)), self._lengths):
            term = self._terms.get(tuple(keys[start : start + length])) if start + length <= len(keys) else None
            if term and not (found[term] and filled[start] in found[term][-1]):
                found[term].append(range(filled[start], filled[start + length - 1] + 1))
        return found


def score_hot_words(
    hot_words: str | Iterable[str], references: Iterable[str], hypotheses: Iterable[str]
) -> HotWordScore:
    """What `evaluate` says of its terms, for any texts."""
    scores = (score_transcript(*pair, 0) for pair in zip(references, hypotheses, strict=True))
    finder = TermFinder(hot_words)
    found = [finder.errors(score.reference, score.hypothesis) for score in scores]
    return HotWordScore.of(sum(said for said, _ in found), [error for _, errors in found for error in errors])


def _readings(term: str) -> Iterator[tuple[str, ...]]:
    yield tuple(normalise(term).split())
    for normaliser, english in product(("spoken", "clean"), (True, False)):
        slots = [slot for each in compared_terms(term, normaliser, english, english) for slot in each.slots]
        for readings in islice(product(*slots), _MOST_READINGS):
            yield tuple(map(normalise, chain(*readings)))


def _error(term: str, is_missed: bool, span: range, columns: Sequence[Column]) -> TermError:
    """A long word is often heard as several, so those that have no partner beside it belong to it."""

    def is_surplus(column: int) -> bool:
        return 0 <= column < len(columns) and not (columns[column].said if is_missed else columns[column].heard)

    start = next((n for n in range(span.start, span.start - _SLACK, -1) if not is_surplus(n - 1)), span.start - _SLACK)
    stop = next((n for n in range(span.stop, span.stop + _SLACK) if not is_surplus(n)), span.stop + _SLACK)
    said, heard, places = zip(*columns[start:stop], strict=True)
    texts = (" ".join(filter(None, words)) for words in (said, heard))
    return TermError(term, is_missed, next(texts), next(texts), range(places[0], places[-1] + 1))
