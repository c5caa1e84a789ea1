"""The sentences of users' documents: text, Markdown, Word, subtitles and manifests."""

import html
import logging
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from speech_da.errors import InputError, bullet_list
from speech_da.files import read_lines, text_bytes, visible_files
from speech_da.manifest import parse_row, text_in
from speech_da.text import normalise
from speech_da.text.copies import copied_sentences
from speech_da.typed import spoken, turns, turns_by_row
from speech_da.typed_files import OTHER_SUFFIXES, SAVE_AS, is_lock_file, read_typed

log = logging.getLogger(__name__)

MAX_MEGABYTES = 50
_MANIFESTS, _MARKDOWN, _SUBTITLES = (".jsonl", ".json"), (".md", ".markdown"), (".srt", ".vtt")
_IN_FOLDERS = (".txt", ".docx", *_MARKDOWN, *_SUBTITLES, ".jsonl")
_OTHERS_NAMED = 100
_LINK = re.compile(r"!?\[([^\[\]]*)\]\([^()]*\)")
_MARKUP = re.compile(r"^```.*?^```|^[ \t]*(?:[>+]|\d+[.)])(?= )|[`|~]", re.MULTILINE | re.DOTALL)
_ADDRESS = re.compile(r"\b(?:https?://|www\.)\S*[^\s.,;:!?)]")
# The full stop of an initial or a title ends no sentence.
_SENTENCE_END = re.compile(
    r"(?:[!?\u2026]|\.(?<!\b[A-HJ-Z]\.)(?<!\.\w\.)(?<!\b(?:Mr|Ms|Dr|St|vs)\.)(?<!\bMrs\.)(?<!\bProf\.))"
    r"[\"'\u201d\u2019)]*\s"
)
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19\x1b]")


class Sentences:
    """Reads files and folders as it is iterated. Letters keep their diacritics.

    What copies `exclude` is left out. There, a string is a text, and a `Path` is a file or folder of them.
    """

    def __init__(self, paths: Sequence[Path], exclude: Iterable[Path | str] = ()) -> None:
        self.paths, self.files, self.excluded = paths, [file for path in paths for file in _files(path)], 0
        # Where the sizes tell, nothing is read. Most of a manifest or a Word file is not text.
        plain = (path for path in self.files if path.is_file() and _kind(path) not in (*_MANIFESTS, ".docx"))
        _require_within_limit(sum(text_bytes(path, int(MAX_MEGABYTES * 1e6)) for path in plain), paths)
        unwanted = (text for each in exclude for text in _unwanted(each))
        self._unwanted = [list(map(_plain_words, _SENTENCE_END.split(text))) for text in unwanted]

    def __iter__(self) -> Iterator[list[str]]:
        return map(words_in, self.as_written())

    def as_written(self) -> Iterator[str]:
        """With their capitals and marks."""
        if not self._unwanted:
            return self._all()
        sentences = list(self._all())
        copies = copied_sentences(map(_plain_words, sentences), self._unwanted)
        self.excluded = len(copies)
        if len(copies) == len(sentences):
            raise InputError(f"{_names(self.paths)}: every sentence copies the speech that is scored. Give other text.")
        return (sentence for index, sentence in enumerate(sentences) if index not in copies)

    def _all(self) -> Iterator[str]:
        size, wordless = 0, []
        for path in self.files:
            has_words = False
            for text in _texts(path):
                _require_within_limit(size := size + len(text), self.paths)
                for sentence in filter(normalise, _SENTENCE_END.split(text)):
                    has_words = True
                    yield sentence
            wordless += [] if has_words else [path]
        if named := [path for path in wordless if path in self.paths or len(wordless) == len(self.files)]:
            raise InputError(
                f'{named[0]}: holds no words. Give one sentence a line, or a manifest whose rows have "text".'
            )
        if wordless:
            log.warning("These files hold no words:%s", bullet_list(list(map(str, wordless))))


def words_in(sentence: str) -> list[str]:
    """Keeps é and ß, but not typographic forms such as ligatures."""
    keep = () if sentence.isascii() else set(unicodedata.normalize("NFKC", sentence).lower())
    return normalise(sentence, keep).split()


def _files(path: Path) -> list[Path]:
    """A named file is tried whatever its name. In a folder, the name must say that it is text."""
    if not path.is_dir():
        return [path]
    files = [file for file in visible_files(path) if not is_lock_file(file)]
    others = [str(file.relative_to(path)) for file in files if _kind(file) not in _IN_FOLDERS]
    kinds = f"{', '.join(_IN_FOLDERS[:-1])} or {_IN_FOLDERS[-1]}"
    if len(others) == len(files):
        raise InputError(f"{path}: holds no {kinds} file. Save the documents as one of these.{bullet_list(others)}")
    if others:
        log.warning("Passing over the files in %s that are not %s:%s", path, kinds, bullet_list(others, _OTHERS_NAMED))
    return [file for file in files if _kind(file) in _IN_FOLDERS]


def _unwanted(source: Path | str) -> list[str]:
    if isinstance(source, str):
        return [spoken(turns(source))]
    return [text for file in _files(source) for text in _texts(file)]


def _texts(path: Path) -> list[str]:
    """What is said in each line of a document, or in each transcript of a manifest."""
    kind, texts, size = _kind(path), list[str](), 0
    is_manifest, is_plain = kind in _MANIFESTS, kind not in (".docx", *OTHER_SUFFIXES)
    for number, line in read_lines(path) if is_plain else enumerate(read_typed(path).splitlines(True), start=1):
        try:
            text = (text_in(parse_row(line)) or "") if is_manifest and line.strip() else line
        except InputError as error:
            raise InputError(f"{path}:{number}: {error}") from None
        if _CONTROL.search(text):
            raise InputError(f"{path}:{number}: holds control characters. Save it as plain UTF-8 text.")
        if not is_manifest and not size and text.lstrip().startswith('{"'):
            raise InputError(f"{path}:{number}: looks like a manifest. End its name with .jsonl.")
        if not size and text.startswith("{\\rtf"):
            raise InputError(f"{path}: holds rich text (RTF), despite its name. {SAVE_AS}")
        _require_within_limit(size := size + len(text.strip()), [path])
        texts.append(text)
    if is_manifest:
        marked = turns_by_row(texts)
        return [spoken(marked[n]) if n in marked else text for n, text in enumerate(texts)]
    whole = "".join(texts)
    if kind in _SUBTITLES:  # whose lines break anywhere
        return [html.unescape(spoken([turn])) for turn in turns(whole)]
    whole = _MARKUP.sub(" ", _LINK.sub(r"\1", whole)) if kind in _MARKDOWN else whole
    return [line for turn in turns(_ADDRESS.sub(" ", whole)) for line in turn.text.splitlines()]


def _plain_words(text: str) -> tuple[str, ...]:
    return tuple(normalise(text).split())


def _kind(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _names(paths: Sequence[Path]) -> str:
    return str(paths[0]) + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")


def _require_within_limit(size: int, paths: Sequence[Path]) -> None:
    if size > MAX_MEGABYTES * 1e6:
        raise InputError(
            f"{_names(paths)}: over the limit of {MAX_MEGABYTES} MB of text. "
            "Use a part of it, or build the model with KenLM's lmplz, whose files --lm also takes."
        )
