"""What a user's old documents teach a recogniser: an n-gram model, and the terms of their trade."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from speech_da.decoding.jargon import terms_in
from speech_da.decoding.lm_text import Sentences, words_in
from speech_da.decoding.ngram import NgramModel
from speech_da.decoding.term_list import TERMS, write_terms

DOCUMENTS_MODEL = "documents.arpa.gz"
_ORDER, _SAMPLE_SENTENCES = 3, 200


@dataclass(frozen=True)
class Documents:
    """`excluded` counts the sentences left out as copies. `sample` is some of the others, to tell the language by."""

    model: NgramModel
    terms: tuple[str, ...]
    files: int
    excluded: int
    sample: str

    @property
    def words(self) -> int:
        return self.model.word_count

    def write(self, folder: str | os.PathLike[str]) -> None:
        """A list of terms that is there already stays, since the user may have edited it."""
        self.model.write(Path(folder, DOCUMENTS_MODEL))
        if not Path(folder, TERMS).exists():
            write_terms(Path(folder, TERMS), self.terms)

    def describe(self) -> str:
        copies = f", less {self.excluded:,} sentences that copy the speech to be scored" * bool(self.excluded)
        files = f"{self.files:,} file{'s' * (self.files != 1)}"
        return f"Read {self.words:,} words in {files}{copies}, and found {len(self.terms):,} terms."


def read_documents(paths: Iterable[str | os.PathLike[str]], exclude: Iterable[str | Path] = ()) -> Documents:
    """From files and folders, less what copies `exclude`: the transcripts that will be scored, or a `Path` to them."""
    sentences = Sentences(list({Path(path).resolve(): Path(path) for path in paths}.values()), exclude)
    written = list(sentences.as_written())
    model = NgramModel(map(words_in, written), _ORDER)
    sample = " ".join(written[:: 1 + len(written) // _SAMPLE_SENTENCES])
    return Documents(model, tuple(terms_in(written)), len(sentences.files), sentences.excluded, sample)
