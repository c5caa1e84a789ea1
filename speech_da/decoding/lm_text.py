"""The sentences of users' text files and manifests, as lists of normalised words."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from speech_da.errors import InputError
from speech_da.files import read_lines, text_bytes
from speech_da.manifest import parse_row, text_in
from speech_da.text import normalise
from speech_da.text.copies import copied_sentences
from speech_da.typed import spoken, turns, turns_by_row

MAX_MEGABYTES = 50
_MANIFEST_SUFFIXES = (".jsonl", ".json", ".jsonl.gz", ".json.gz")
# The full stop of an initial or a title ends no sentence.
_SENTENCE_END = re.compile(
    r"(?:[!?\u2026]|\.(?<!\b[A-HJ-Z]\.)(?<!\.\w\.)(?<!\b(?:Mr|Ms|Dr|St|vs)\.)(?<!\bMrs\.)(?<!\bProf\.))"
    r"[\"'\u201d\u2019)]*\s"
)
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19\x1b]")


class Sentences:
    """Reads `paths` as it is iterated. Letters keep their diacritics. What copies the `exclude` files is left out."""

    def __init__(self, paths: Sequence[Path], exclude: Iterable[Path] = ()) -> None:
        self.paths, self.excluded = paths, 0
        # Where the sizes tell, nothing is read. Most of a manifest is not text.
        _require_within_limit(
            sum(text_bytes(p, int(MAX_MEGABYTES * 1e6)) for p in paths if p.is_file() and not _is_manifest(p)), paths
        )
        self._unwanted = [list(map(_plain_words, _SENTENCE_END.split(text))) for p in exclude for text in _texts(p)]

    def __iter__(self) -> Iterator[list[str]]:
        if not self._unwanted:
            return map(str.split, self._all())
        sentences = list(self._all())
        copies = copied_sentences(map(_plain_words, sentences), self._unwanted)
        self.excluded = len(copies)
        if len(copies) == len(sentences):
            raise InputError(
                f"{_names(self.paths)}: --exclude leaves no sentence. Give other text than the test set's."
            )
        return (sentence.split() for index, sentence in enumerate(sentences) if index not in copies)

    def _all(self) -> Iterator[str]:
        size = 0
        for text in (text for path in self.paths for text in _texts(path)):
            _require_within_limit(size := size + len(text), self.paths)
            yield from filter(None, map(_with_diacritics, _SENTENCE_END.split(text)))


def _texts(path: Path) -> list[str]:
    """What is said in each line of a text file, or in each transcript of a manifest."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name the text files or manifests in it.")
    is_manifest, texts, size = _is_manifest(path), list[str](), 0
    for number, line in read_lines(path):
        try:
            text = (text_in(parse_row(line)) or "") if is_manifest and line.strip() else line
        except InputError as error:
            raise InputError(f"{path}:{number}: {error}") from None
        if _CONTROL.search(text):
            raise InputError(f"{path}:{number}: holds control characters. Save it as plain UTF-8 text.")
        if not is_manifest and not size and text.lstrip().startswith('{"'):
            raise InputError(f"{path}:{number}: looks like a manifest. End its name with .jsonl.")
        _require_within_limit(size := size + len(text.strip()), [path])
        texts.append(text)
    if is_manifest:
        marked = turns_by_row(texts)
        texts = [spoken(marked[n]) if n in marked else text for n, text in enumerate(texts)]
    else:
        texts = [line for turn in turns("".join(texts)) for line in turn.text.splitlines()]
    if not any(map(normalise, texts)):
        raise InputError(f'{path}: holds no words. Give one sentence a line, or a manifest whose rows have "text".')
    return texts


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
