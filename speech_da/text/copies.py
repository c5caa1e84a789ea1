"""Finds a test set's text in other text, and tells it from what people say anyway, such as "No."."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain

Words = tuple[str, ...]

_RUN = 12  # so many words in a row seldom agree by chance, even in interviews on one subject
_LONG_SENTENCE, _TELLING = 8, 4
_RARE = 2  # a phrase that the text has more often is common speech


def copied_sentences(sentences: Iterable[Words], test: Sequence[Sequence[Words]]) -> set[int]:
    """The indices of those that hold the test's text. `test` has each row's sentences.

    Words are matched across sentences, lines and rows, since two typists seldom break them alike.
    """
    words, owners = list[str](), list[int]()
    for index, sentence in enumerate(sentences):
        words += map(sys.intern, sentence)
        owners += [index] * len(sentence)
    rows = [tuple(chain(*row)) for row in test]
    said = tuple(chain(*rows))
    runs = {said[start : start + _RUN] for start in range(len(said) - _RUN + 1)}
    short_rows = {row for row in rows if 1 < len(row) < _RUN}
    phrases = short_rows | {each for row in test for each in row if _TELLING < len(each) < _RUN}
    lengths = defaultdict(set)  # by their first two words
    for phrase in runs | phrases:
        lengths[phrase[:2]].add(len(phrase))

    copies, places = set[int](), defaultdict[Words, list[list[int]]](list)
    for start in range(len(words)):
        for end in (start + length for length in lengths.get(tuple(words[start : start + 2]), ())):
            if end > len(words) or not ((phrase := tuple(words[start:end])) in runs or phrase in phrases):
                continue
            is_whole = owners[start - 1 : start] != [owners[start]] and owners[end : end + 1] != [owners[end - 1]]
            is_row = is_whole and phrase in short_rows  # many speakers may have read it
            if phrase in runs or (len(phrase) >= _TELLING and is_row):
                copies.update(owners[start:end])
            elif len(phrase) >= _TELLING or is_whole:
                places[phrase].append(owners[start:end])
    for phrase, found in places.items():
        if len(found) <= _RARE or len(phrase) >= _LONG_SENTENCE:
            copies.update(*found)
    return copies
