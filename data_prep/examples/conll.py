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

from speech_da.data_prep.examples.rows import Examples
from speech_da.data_prep.examples.sentences import Sentence, as_iob2, cycle_in
from speech_da.errors import InputError, raise_problems
from speech_da.files import read_lines

log = logging.getLogger(__name__)

SUFFIXES = {"tags": (".conll", ".iob", ".iob2", ".bio", ".tsv", ".txt"), "parses": (".conllu", ".conll")}
MAX_WORDS = {"tags": 2000, "parses": 300}
_TAG = re.compile(r"O|0|[BIESLU][-_][^\W\d_]\S*", re.IGNORECASE)  # a zero is sometimes typed for the letter
_TAG_HEADERS = {"tag", "tags", "label", "labels", "ner", "ner_tag", "ner_tags"}
_WORD_HEADERS = {"word", "words", "token", "tokens", "form"}
_TITLE_LINES = 3
_WORD = re.compile(
    r"https?://\S+|(?:[^\W\d]\.){2,}|\d+(?:[,.:]\d+)+|\w+(?=n't\b)|n't\b|'(?:s|m|d|re|ve|ll)\b|[#@]?\w+(?:[-.]\w+)*|\S",
    re.IGNORECASE,
)

Block = list[tuple[int, str]]  # a sentence's lines, with their numbers
Rows = list[tuple[int, list[str]]]  # the same, as cells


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
    if {relation for sentence in sentences for relation in sentence.relations} == {"_"}:
        log.warning("%s has heads but no relations, so its LAS means nothing.", path)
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
    lines, rows = [], list[list[str]]()
    for number, line in block:
        if line.lstrip().startswith("#"):
            lines.append(line)
            continue
        if len(cells := _cells(line)) != 10:
            raise InputError(f"{path}:{number}: has {len(cells)} columns, and CoNLL-U has 10, separated by tabs.")
        lines.append("\t".join(cells))
        if re.fullmatch(r"\d+[-.]\d+", cells[0]):  # a multiword token or an empty node
            continue
        if cells[0] != str(len(rows) + 1):
            raise InputError(
                f"{path}:{number}: is word {len(rows) + 1}, but is numbered {cells[0]}. Correct that, "
                "or put an empty line between the sentences."
            )
        if cells[3] in ("_", ""):
            raise InputError(f"{path}:{number}: has no part of speech, which the parser needs. Fill in column 4.")
        rows.append(cells)
    heads, relations = [cells[6] for cells in rows], tuple(cells[7].lower().partition(":")[0] for cells in rows)
    is_parsed = bool(set(heads) - {"_"})
    numbers = {str(number) for number in range(len(rows) + 1)}
    if is_parsed and (not set(heads) <= numbers or heads.count("0") != 1 or cycle_in([0, *map(int, heads)])):
        raise InputError(f"{path}:{block[0][0]}: its heads do not form a tree with one root. Correct column 7.")
    return Sentence(
        words=tuple(_plain(cells[1]) for cells in rows),
        upos=tuple(cells[3].upper() for cells in rows),
        xpos=tuple(cells[4].upper() for cells in rows),
        heads=tuple(map(int, heads)) if is_parsed else (),
        relations=relations if is_parsed else (),
        lines=tuple(lines),
    )
