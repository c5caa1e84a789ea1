"""Sentences with one word on each line: entity tags in CoNLL's columns, and trees in CoNLL-U."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np

from speech_da.errors import InputError, raise_problems
from speech_da.examples import Examples
from speech_da.files import read_lines
from speech_da.sentences import Sentence, as_iob2, cycle_in

SUFFIXES = {"tags": (".conll", ".iob", ".iob2", ".bio", ".tsv", ".txt"), "parses": (".conllu", ".conll")}
MAX_WORDS = {"tags": 2000, "parses": 300}
_TAG = re.compile(r"O|[BIESLU][-_]\S+", re.IGNORECASE)
_HEADER = {"tag", "tags", "label", "labels", "ner", "ner_tag", "ner_tags"}
_WORD = re.compile(r"https?://\S+|[#@]?\w+(?:[-.]\w+)*|'s\b|\S")

Block = list[tuple[int, str]]  # a sentence's lines, with their numbers


def read_tagged(path: Path) -> Examples:
    """The word comes first, or after its number, and the tag is the last column that holds tags.

    A file without tags is unlabelled: one word on each line, or else one sentence.
    """
    blocks = [[(n, _cells(line)) for n, line in block if not _is_remark(line)] for block in _blocks(path)]
    if blocks and blocks[0] and _HEADER & {cell.lower() for cell in blocks[0][0][1][1:]}:
        del blocks[0][0]
    blocks = [block for block in blocks if block]
    rows = [cells for block in blocks for _, cells in block]
    numbered = all(len(c) > 1 and c[0] == str(n) for block in blocks for n, (_, c) in enumerate(block, start=1))
    found = Counter(n for cells in rows for n, cell in enumerate(cells) if n > numbered and _TAG.fullmatch(cell))
    column = max((n for n, count in found.items() if count >= len(rows) / 4), default=None)
    if len({len(cells) for cells in rows}) > 4:  # sentences, in which a word may look like a tag
        column = None
    if column is None and not numbered and sum(len(cells) > 1 for cells in rows) > len(rows) / 2:
        lines = {f"{path}:{number}": line for number, line in read_lines(path) if line.strip()}
        return as_examples([split_words(line) for line in lines.values()], list(lines), "tags")
    sentences, problems = [], []
    for block in blocks:
        tags = []
        for number, cells in block if column else ():
            # In a file separated by spaces, a word may hold one; the tag is then still at the end.
            if tag := next((cell for cell in (cells[column:][:1] + cells[-1:]) if _TAG.fullmatch(cell)), None):
                tags.append(tag.upper())
            else:
                problems.append(f"{path}:{number}: has no tag such as O, B-PER or I-PER. Add one, or remove the line.")
        sentences.append(Sentence(tuple(_plain(cells[numbered]) for _, cells in block), as_iob2(tags)))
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
    return Sentence(tuple(_WORD.findall(_plain(text))))


def as_examples(sentences: Sequence[Sentence], names: Sequence[str], task: str) -> Examples:
    limit = f"words is over the limit of {MAX_WORDS[task]} a sentence. Put an empty line after each sentence."
    sizes = zip(names, (len(sentence.words) for sentence in sentences), strict=True)
    raise_problems([f"{name}: {size} {limit}" for name, size in sizes if size > MAX_WORDS[task]])
    labels = [" ".join([*s.tags, *s.relations, *map(str, s.heads)]) or None for s in sentences]
    return Examples(np.array(sentences, dtype=object), labels, list(names))


def _blocks(path: Path) -> Iterator[Block]:
    for is_empty, lines in groupby(read_lines(path), key=lambda line: line[1].isspace()):
        if not is_empty:
            yield [(number, line.rstrip("\n")) for number, line in lines]


def _cells(line: str) -> list[str]:
    return [cell.strip() for cell in line.rstrip().split("\t")] if "\t" in line.rstrip() else line.split()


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
