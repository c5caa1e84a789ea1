"""Sentences with one word on each line: entity tags in CoNLL's columns, and trees in CoNLL-U."""

import csv
import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
from conllu import Token
from conllu.exceptions import ParseException
from conllu.parser import DEFAULT_FIELD_PARSERS, DEFAULT_FIELDS, parse_line

from speech_da.errors import InputError, bullet_list, raise_problems
from speech_da.examples.rows import Examples
from speech_da.examples.sets import Parts, by_domain, require_path
from speech_da.examples.texts import Part, part_named
from speech_da.files import read_lines, visible_files
from speech_da.linear.sentences import Sentence, as_iob2, cycle_in
from speech_da.manifest import split_named

log = logging.getLogger(__name__)

SUFFIXES = {"tags": (".conll", ".iob", ".iob2", ".bio", ".tsv", ".txt"), "parses": (".conllu", ".conll")}
MAX_WORDS = {"tags": 2000, "parses": 300}
_TAG = re.compile(r"O|0|[BIESLU][-_][^\W\d_]\S*", re.IGNORECASE)  # a zero is sometimes typed for the letter
_TAG_HEADERS = {"tag", "tags", "label", "labels", "ner", "ner_tag", "ner_tags"}
_WORD_HEADERS = {"word", "words", "token", "tokens", "form"}
_TITLE_LINES = 3
_NOTES = ("readme", "license", "licence")
_NUMBERS = {
    key: DEFAULT_FIELD_PARSERS[key] for key in ("id", "head")
}  # the other columns are written back as they came
_WORD = re.compile(
    r"https?://\S+|(?:[^\W\d]\.){2,}|\d+(?:[,.:]\d+)+|\w+(?=n't\b)|n't\b|'(?:s|m|d|re|ve|ll)\b|[#@]?\w+(?:[-.]\w+)*|\S",
    re.IGNORECASE,
)

Block = list[tuple[int, str]]  # a sentence's lines, with their numbers
Rows = list[tuple[int, list[str]]]  # the same, as cells


def sentence_domains(path: Path, task: str) -> dict[str, Parts]:
    """A file's domain is the folders that it is in, or at the top its own name. `task` is tags or parses."""
    require_path(path)
    suffixes, found, skipped = SUFFIXES[task], [], []
    for file in visible_files(path) if path.is_dir() else [path]:
        is_note = file.name.partition(".")[0].lower() in _NOTES
        if file != path and (is_note or not file.name.lower().removesuffix(".gz").endswith(suffixes)):
            skipped += [] if is_note else [str(file)]
        elif len(rows := (read_tagged if task == "tags" else read_trees)(file)):
            found.append((_sentence_part(file, file.relative_to(path).parts[:-1]), rows))
    if not found:
        raise InputError(f"{path}: holds no sentences. Lay them out as DOMAIN/FILE, ending in {' or '.join(suffixes)}.")
    if skipped:
        log.warning("Reading only files that end in %s, and not:%s", " or ".join(suffixes), bullet_list(skipped))
    return by_domain(found)


def split_in(name: str) -> str | None:
    """`split_named`, which also knows CoNLL's own `testa` and `testb`."""
    return split_named(re.sub(r"(?i)\btestb\b", "test", re.sub(r"(?i)\btesta\b", "dev", name)))


def _sentence_part(file: Path, folders: Sequence[str]) -> Part:
    """A split may be named by the file or by any folder. What lies below `DOMAIN/SPLIT` is no domain."""
    stem = re.sub(r"(?i)(\.(conllu?|iob2?|bio|tsv|txt|gz))+$", "", file.name)
    splits = [split_in(name) for name in (*folders, stem)]
    first = next((number for number, split in enumerate(splits) if split), len(splits))
    names = folders[:first] or [name for name, split in zip(folders, splits, strict=False) if not split]
    return "/".join(names) or part_named(file.with_name(f"{stem}.txt"))[0], next(filter(None, splits), None)


def read_tagged(path: Path) -> Examples:
    """The word comes first, or after columns of numbers, and the tag is the last column that holds tags.

    A file without tags is unlabelled: one word on each line, or else one sentence.
    """
    blocks = [[(n, _tagged_cells(line)) for n, line in block if not _is_remark(line)] for block in _blocks(path)]
    blocks, header = _without_header(blocks)
    rows = [cells for block in blocks for _, cells in block]
    word, column = _columns(rows, header)
    is_table = word > 0 and len({len(cells) for cells in rows}) == 1
    if column is None and not is_table and sum(len(cells) > 1 for cells in rows) >= len(rows) / 2:
        lines = {f"{path}:{number}": line for number, line in read_lines(path) if line.strip()}
        return as_examples([split_words(line) for line in lines.values()], list(lines), "tags")
    if word and blocks and len(blocks[0]) == len(rows):  # no empty lines, so a sentence's number may mark it
        numbered = [list(block) for _, block in groupby(blocks[0], key=lambda row: row[1][0])]
        blocks = numbered if len(numbered) < len(rows) else blocks
    sentences, problems, kinds = [], [], dict[str, str]()
    for block in blocks:
        tags = []
        for number, cells in block if column else ():
            # In a file separated by spaces, a word may hold one; the tag is then still at the end.
            if len(cells) > word + 1 and (tag := next(filter(_TAG.fullmatch, cells[column:][:1] + cells[-1:]), "")):
                tags.append(f"{tag[0].upper()}-{kinds.setdefault(tag[2:].upper(), tag[2:])}" if tag[2:] else "O")
            else:
                problems.append(f"{path}:{number}: has no tag such as O, B-PER or I-PER. Add one, or remove the line.")
        sentences.append(Sentence(tuple(_plain(cells[: word + 1][-1]) for _, cells in block), as_iob2(tags)))
    raise_problems(problems)
    return as_examples(sentences, [f"{path}:{block[0][0]}" for block in blocks], "tags")


def read_trees(path: Path) -> Examples:
    """A sentence whose heads are all `_` is unlabelled."""
    sentences, names, problems = [], [], []
    for block in _blocks(path):
        try:
            if (sentence := _tree(path, block)).words:
                sentences.append(sentence)
                names.append(f"{path}:{block[0][0]}")
        except InputError as error:
            problems.append(str(error))
    raise_problems(problems)
    return as_examples(sentences, names, "parses")


def split_words(text: str) -> Sentence:
    return Sentence(tuple(_WORD.findall(_plain(text).replace("\u2019", "'"))))


def as_examples(sentences: Sequence[Sentence], names: Sequence[str], task: str) -> Examples:
    limit = f"words is over the limit of {MAX_WORDS[task]} a sentence. Put an empty line after each sentence."
    sizes = zip(names, (len(sentence.words) for sentence in sentences), strict=True)
    raise_problems([f"{name}: {size} {limit}" for name, size in sizes if size > MAX_WORDS[task]])
    # A label stands for all that must not change under a finished cell.
    labels = [" ".join(s.tags) or (s.heads and repr((s.heads, s.relations, s.upos, s.xpos))) or None for s in sentences]
    return Examples(np.array(sentences, dtype=object), labels, list(names))


def _blocks(path: Path) -> Iterator[Block]:
    for is_empty, lines in groupby(read_lines(path), key=lambda line: line[1].isspace()):
        if not is_empty:
            yield [(number, line.rstrip("\n")) for number, line in lines]


def _cells(line: str) -> list[str]:
    return [cell.strip() for cell in line.rstrip().split("\t")] if "\t" in line.rstrip() else line.split()


def _tagged_cells(line: str) -> list[str]:
    """Also from `word,TAG` and `word;TAG`, as a spreadsheet saves them."""
    if len(line.split()) == 1 and (match := re.fullmatch(r".+([,;])(O|[BIESLU][-_]\w\S*|tag|label)", line, re.I)):
        return next(csv.reader([line], delimiter=match[1]))
    return _cells(line)


def _without_header(blocks: list[Rows]) -> tuple[list[Rows], list[str]]:
    """Nor any title above it."""
    rows = [row for block in blocks for row in block]
    last, header = 0, list[str]()
    for number, cells in rows[: _TITLE_LINES + 1]:
        if _TAG_HEADERS & (names := {cell.lower() for cell in cells}) and _WORD_HEADERS & names:
            last, header = number, [cell.lower() for cell in cells]
    below = ([(number, cells) for number, cells in block if number > last] for block in blocks)
    return [block for block in below if block], header


def _columns(rows: Sequence[Sequence[str]], header: Sequence[str]) -> tuple[int, int | None]:
    """Of the word, and of the tag if there is one."""
    width = Counter(map(len, rows)).most_common(1)[0][0] if rows else 0
    usual = [cells for cells in rows if len(cells) == width]
    numbers = [sum(cells[n].isdecimal() for cells in usual) > 0.9 * len(usual) for n in range(width - 1)]
    word = next((n for n, name in enumerate(header) if name in _WORD_HEADERS), [*numbers, False].index(False))
    if len(usual) < 0.7 * len(rows):  # lines of any length are sentences, in which a word may look like a tag
        return word, None

    def holds_tags(column: int) -> bool:
        tags = [cells[column] for cells in usual if _TAG.fullmatch(cells[column])]
        sure = "O" in tags or len(set(tags)) > 1 or any(tag[:2] in ("B-", "I-") for tag in tags)
        return sure and len(tags) >= len(usual) / 4

    return word, max(filter(holds_tags, range(word + 1, width)), default=None)


def _is_remark(line: str) -> bool:
    """`#` may also be a word, and then has a tag."""
    if line.lstrip().upper().startswith("-DOCSTART-"):
        return True
    words = line.split()
    return line.startswith("# ") and len(words) > 1 and ("=" in words or not _TAG.fullmatch(words[-1]))


def _plain(word: str) -> str:
    return unicodedata.normalize("NFKC", word)


def _tree(path: Path, block: Block) -> Sentence:
    """Line by line, so that a fault has a line number."""
    comments, tokens, words = [], [], list[Token]()
    for number, line in block:
        if line.lstrip().startswith("#"):
            comments.append(line)
            continue
        if len(cells := _cells(line)) != len(DEFAULT_FIELDS):
            raise InputError(f"{path}:{number}: has {len(cells)} columns, and CoNLL-U has 10, separated by tabs.")
        try:
            tokens.append(token := parse_line("\t".join(cells), DEFAULT_FIELDS, _NUMBERS))
        except ParseException:
            raise InputError(f"{path}:{number}: its ID or its head is no number. Correct column 1 or 7.") from None
        if isinstance(token["id"], tuple):  # a multiword token or an empty node
            continue
        words.append(token)
        if token["id"] != len(words):
            remedy = "Correct that, or put an empty line between the sentences."
            raise InputError(f"{path}:{number}: is word {len(words)}, but is numbered {cells[0]}. {remedy}")
        if token["upos"] in ("_", ""):
            raise InputError(f"{path}:{number}: has no part of speech, which the parser needs. Fill in column 4.")
    heads = tuple(word["head"] for word in words if word["head"] is not None)
    is_whole = len(heads) == len(words) and set(heads) <= set(range(len(words) + 1))
    if heads and (not is_whole or heads.count(0) != 1 or cycle_in([0, *heads])):
        raise InputError(f"{path}:{block[0][0]}: its heads do not form a tree with one root. Correct column 7.")
    return Sentence(
        words=tuple(_plain(word["form"]) for word in words),
        upos=tuple(word["upos"].upper() for word in words),
        xpos=tuple(word["xpos"].upper() for word in words),
        heads=heads,
        relations=tuple(word["deprel"].lower().partition(":")[0] for word in words if heads),
        comments=tuple(comments),
        tokens=tuple(tokens),
    )
