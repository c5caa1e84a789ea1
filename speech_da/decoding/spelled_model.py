"""A checked copy of an ARPA file, with its words spelled as an acoustic model spells them."""

import shutil
import tempfile
import weakref
from collections.abc import Collection, Iterator
from pathlib import Path

from speech_da.decoding.arpa import END, START, UNKNOWN, ArpaReader, Entry, write_arpa
from speech_da.errors import InputError
from speech_da.text import normalise

STOP = "\ue000"  # a word of one private-use letter, which takes over the n-grams of </s>
_MARKS = {START: START, END: STOP, UNKNOWN: UNKNOWN}
_RARE_WORD = -5.0  # log10
# The search prices unknown words itself, since files give <unk> anything from -1 to -100.
_UNKNOWN_WORD = 0.0


class SpelledModel:
    """`copy` is a temporary file that KenLM reads, whatever the original's letter case, diacritics and layout.

    `words` has the log10 probability of each word that `letters` can spell, those in `add` among them.
    """

    def __init__(self, path: Path, letters: Collection[str], add: Collection[str] = ()) -> None:
        reader = ArpaReader(path)
        unigrams = {}
        for log_prob, (word,), backoff in reader.entries(1):
            if word in unigrams:
                raise reader.problem(f"lists {word!r} twice")
            unigrams[word] = log_prob, backoff
        # Of "The" and "the", the likelier gets the spelling. A word without one keeps its place under a number.
        names, entries = {}, {}
        self.words: dict[str, float] = {}
        for number, word in enumerate(sorted(unigrams, key=unigrams.__getitem__, reverse=True)):
            name = _MARKS.get(word.lower()) or _spelling(word, letters)
            if not name or name in entries:
                name = f"<{number}>"
            elif word.lower() not in _MARKS:
                self.words[name] = unigrams[word][0]
            names[word], entries[name] = name, unigrams[word]
        if not self.words:
            raise InputError(f"{path}: the acoustic model can spell none of its words. Use one in the same language.")
        rare = max(min(self.words.values()), _RARE_WORD)
        self.words = dict.fromkeys(add, rare) | self.words
        entries = dict.fromkeys([START, END, STOP, *add], (rare, 0.0)) | entries | {UNKNOWN: (_UNKNOWN_WORD, 0.0)}

        folder = tempfile.mkdtemp(prefix="speech-da-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self.copy = Path(folder) / "model.arpa"
        single = ((log_prob, [name], backoff) for name, (log_prob, backoff) in entries.items())
        longer = (_renamed(reader, order, names) for order in range(2, len(reader.sizes) + 1))
        write_arpa(self.copy, [len(entries), *reader.sizes[1:]], [single, *longer])


def _spelling(word: str, letters: Collection[str]) -> str | None:
    spelled = normalise(word, letters)
    return spelled if " " not in spelled and all(letter in letters for letter in spelled) else None


def _renamed(reader: ArpaReader, order: int, names: dict[str, str]) -> Iterator[Entry]:
    try:
        for log_prob, words, backoff in reader.entries(order):
            yield log_prob, [names[word] for word in words], backoff
    except KeyError as error:
        raise reader.problem(f"the word {error} is not among the 1-grams") from None
