"""Finds a test set's text in other text, and tells it from what people say anyway, such as "No."."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate, chain, groupby, pairwise

Words = tuple[str, ...]

_RUN, _LONG_SENTENCE, _TELLING = 12, 8, 4  # in words
_EXCERPT = 40  # so many words in a row do not agree by chance, even where one doctor asks the same questions
_RARE = 2  # a short phrase that the text has more often is common speech


def copied_sentences(sentences: Iterable[Words], test: Sequence[Sequence[Words]]) -> set[int]:
    """The indices of those that hold the test's text. `test` has each row's sentences.

    Words are matched across sentences, lines and rows, since two typists seldom break them alike. A match counts
    where half of its row is found, or a long stretch of it.
    """
    words, owners = list[str](), list[int]()
    for index, sentence in enumerate(sentences):
        words += map(sys.intern, sentence)
        owners += [index] * len(sentence)
    said, rows = tuple(chain(*chain(*test))), _spans(sum(map(len, row)) for row in test)
    short_rows = [row for row in rows if 1 < len(row) < _RUN]
    runs = (range(start, start + _RUN) for start in range(len(said) - _RUN + 1))
    telling = (each for each in _spans(map(len, chain(*test))) if _TELLING < len(each) < _RUN)
    phrases, lengths = defaultdict(list), defaultdict(set)  # their places in `said`; by their first two words
    for span in chain(runs, short_rows, telling):
        phrases[phrase := said[span.start : span.stop]].append(span)
        lengths[phrase[:2]].add(len(span))

    read_rows = {said[row.start : row.stop] for row in short_rows if len(row) >= _TELLING}  # by many speakers, perhaps
    sure, likely = defaultdict(list), defaultdict(list)  # by phrase, the sentences of each match
    for start in range(len(words)):
        for end in (start + length for length in lengths.get(tuple(words[start : start + 2]), ())):
            if end > len(words) or (phrase := tuple(words[start:end])) not in phrases:
                continue
            is_whole = owners[start - 1 : start] != [owners[start]] and owners[end : end + 1] != [owners[end - 1]]
            if len(phrase) >= _LONG_SENTENCE or (is_whole and phrase in read_rows):
                sure[phrase].append(owners[start:end])
            elif len(phrase) >= _TELLING or is_whole:
                likely[phrase].append(owners[start:end])
    matches = [*sure.items(), *((phrase, found) for phrase, found in likely.items() if len(found) <= _RARE)]
    copied = _copied({n for phrase, _ in matches for span in phrases[phrase] for n in span}, rows)
    return {n for phrase, found in matches if any(map(copied.issuperset, phrases[phrase])) for n in chain(*found)}


def _spans(lengths: Iterable[int]) -> list[range]:
    return [range(*ends) for ends in pairwise(accumulate(lengths, initial=0))]


def _copied(found: set[int], rows: Sequence[range]) -> set[int]:
    """Of the test's words that were `found`, those that chance does not explain."""
    stretches = (list(each) for is_found, each in groupby(chain(*rows), found.__contains__) if is_found)
    excerpts = (stretch for stretch in stretches if len(stretch) >= _EXCERPT)
    return set(chain(*excerpts, *(row for row in rows if 2 * len(found.intersection(row)) >= len(row))))
