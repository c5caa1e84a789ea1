"""The sentences of users' text files and manifests, as lists of normalised words."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from speech_da.errors import InputError
from speech_da.files import read_lines, text_bytes
from speech_da.manifest import parse_row
from speech_da.text import normalise

MAX_MEGABYTES = 50
_MANIFEST_SUFFIXES = (".jsonl", ".json", ".jsonl.gz", ".json.gz")
# The full stop of an initial or a title ends no sentence.
_SENTENCE_END = re.compile(
    r"(?:[!?\u2026]|\.(?<!\b[A-HJ-Z]\.)(?<!\.\w\.)(?<!\b(?:Mr|Ms|Dr|St|vs)\.)(?<!\bMrs\.)(?<!\bProf\.))"
    r"[\"'\u201d\u2019)]*\s"
)
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19\x1b]")
_TELLING_WORDS = 4  # a shorter sentence turns up inside others by chance


class Sentences:
    """Reads `paths` as it is iterated. Letters keep their diacritics.

    A sentence of the `exclude` files is left out, and so is any that quotes one of four words or more.
    """

    def __init__(self, paths: Sequence[Path], exclude: Iterable[Path] = ()) -> None:
        self.paths, self.excluded = paths, 0
        # Where the sizes tell, nothing is read. Most of a manifest is not text.
        _require_within_limit(
            sum(text_bytes(p, int(MAX_MEGABYTES * 1e6)) for p in paths if p.is_file() and not _is_manifest(p)), paths
        )
        self._unwanted: defaultdict[tuple[str, ...], set[tuple[str, ...]]] = defaultdict(set)  # by their openings
        for path in exclude:
            for text in _texts(path):
                for words in filter(None, map(_plain_words, [text, *_SENTENCE_END.split(text)])):
                    self._unwanted[words[:_TELLING_WORDS]].add(words)

    def __iter__(self) -> Iterator[list[str]]:
        size, any_kept = 0, False
        for path in self.paths:
            for text in _texts(path):
                _require_within_limit(size := size + len(text), self.paths)
                sentences = [words for part in _SENTENCE_END.split(text) if (words := _with_diacritics(part))]
                kept = self._without_unwanted(sentences) if self._unwanted else sentences
                self.excluded += len(sentences) - len(kept)
                any_kept = any_kept or bool(kept)
                yield from map(str.split, kept)
        if not any_kept:
            raise InputError(
                f"{_names(self.paths)}: --exclude leaves no sentence. Give other text than the test set's."
            )

    def _without_unwanted(self, sentences: Sequence[str]) -> list[str]:
        """Matches across the sentences of a line, since a transcript seldom marks where they end."""
        plain = [_plain_words(sentence) for sentence in sentences]
        line = tuple(word for words in plain for word in words)
        if line in self._unwanted.get(line, ()):
            return []
        owners = [index for index, words in enumerate(plain) for _ in words]
        dropped = {index for index, words in enumerate(plain) if words in self._unwanted.get(words, ())}
        for start in range(len(line) - _TELLING_WORDS + 1):
            for words in self._unwanted.get(line[start : start + _TELLING_WORDS], ()):
                if line[start : start + len(words)] == words:
                    dropped.update(owners[start : start + len(words)])
        return [sentence for index, sentence in enumerate(sentences) if index not in dropped]


def _texts(path: Path) -> Iterator[str]:
    """Each line of a text file, or each transcript of a manifest."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name the text files or manifests in it.")
    is_manifest, any_words = _is_manifest(path), False
    for number, line in read_lines(path):
        try:
            text = _transcript(line) if is_manifest else line
        except InputError as error:
            raise InputError(f"{path}:{number}: {error}") from None
        if _CONTROL.search(text):
            raise InputError(f"{path}:{number}: holds control characters. Save it as plain UTF-8 text.")
        if not is_manifest and not any_words and text.lstrip().startswith('{"'):
            raise InputError(f"{path}:{number}: looks like a manifest. End its name with .jsonl.")
        any_words = any_words or bool(normalise(text))
        yield text
    if not any_words:
        raise InputError(f'{path}: holds no words. Give one sentence a line, or a manifest whose rows have "text".')


def _transcript(line: str) -> str:
    text = None if line.isspace() else parse_row(line).get("text")
    if text is not None and not isinstance(text, str):
        raise InputError(f'"text" is {text!r}. Put the transcript in double quotes.')
    return text or ""


def _with_diacritics(text: str) -> str:
    """Keeps é and ß, but not typographic forms such as ligatures."""
    return normalise(text, () if text.isascii() else set(unicodedata.normalize("NFKC", text).lower()))


def _plain_words(text: str) -> tuple[str, ...]:
    return tuple(normalise(text).split())


def _is_manifest(path: Path) -> bool:
    return path.name.lower().endswith(_MANIFEST_SUFFIXES)


def _names(paths: Sequence[Path]) -> str:
    return str(paths[0]) + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")


def _require_within_limit(size: int, paths: Sequence[Path]) -> None:
    if size > MAX_MEGABYTES * 1e6:
        raise InputError(
            f"{_names(paths)}: over the limit of {MAX_MEGABYTES} MB of text. "
            "Use a part of it, or build the model with KenLM's lmplz, whose files --lm also takes."
        )
