"""Finds the domains in a folder of images or texts, and gives each its train, dev and test split."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

from speech_da.data_prep.sheets import SHEET_SUFFIXES
from speech_da.errors import InputError
from speech_da.examples.digits import digit_split, read_digits
from speech_da.examples.images import image_files, layout, read_image_folder, read_images
from speech_da.examples.rows import Examples, Features, label_key
from speech_da.examples.texts import COUNT_SUFFIXES, Part, as_texts, part_named, read_counts, read_texts
from speech_da.files import read_lines
from speech_da.manifest import accent_key

log = logging.getLogger(__name__)

Parts = dict[str | None, Examples]  # by split, which is None where the files name none
Splits = dict[str, Examples]

_TASK_ROWS = {"train": 500, "test": 750}  # for each answer, as in the DAuto paper


def image_domains(folder: Path, size: int) -> dict[str, Callable[[], Parts]]:
    """Each subfolder that holds images, and how to read it."""
    require_path(folder)
    folders = [path for path in sorted(folder.glob("*/")) if not path.name.startswith(".")]
    domains = {path.name: path for path in folders if _published(path) or image_files(path)}
    if not domains:
        raise InputError(f"{folder}: holds no folders of images. Lay them out as DOMAIN/CLASS/IMAGE.")
    return {name: partial(_image_parts, path, size) for name, path in domains.items()}


def text_domains(path: Path, terms: int) -> dict[str, Parts]:
    """From one table, or from a folder of tables or of svmlight files."""
    require_path(path)
    files = [path]
    if path.is_dir():
        visible = [file for file in sorted(path.iterdir()) if not file.name.startswith((".", "~$"))]
        counts, tables = ([f for f in visible if f.suffix.lower() in ends] for ends in (COUNT_SUFFIXES, SHEET_SUFFIXES))
        if bool(counts) == bool(tables):
            raise InputError(f"{path}: should hold either tables of texts (CSV, TSV, xlsx) or svmlight files.")
        files = counts or tables
    return by_domain([part for file in files for part in _text_parts(file, terms).items()])


def read_inputs(path: Path, features: Features) -> dict[str, Parts]:
    """A file or folder that a trained model is given, by domain. It may hold one domain or several."""
    require_path(path)
    if size := features.image_size:
        if path.is_file():
            examples = read_digits(path, size) if digit_split(path) else read_images([path], size)
            return {path.absolute().parent.name: {None: examples}}
        if _published(path) or ((found := layout(path)) and all(len(below) < 2 for _, below in found.values())):
            return {path.resolve().name: _image_parts(path, size)}
        return {name: read() for name, read in image_domains(path, size).items()}
    if path.suffix.lower() == ".txt":
        lines = {f"{path}:{number}": line for number, line in read_lines(path) if line.strip()}
        if not lines:
            raise InputError(f"{path}: is empty. Put one text on each line.")
        return {path.stem: {None: as_texts(list(lines.values()), [None] * len(lines), list(lines))}}
    return text_domains(path, features.size)


def with_splits(parts: Parts, name: str) -> Splits:
    """Keeps the files' own splits, and makes those that are missing. Rows without labels are for training.

    The split is by content, so it does not depend on the seed or the order of rows, and equal inputs stay together.
    """
    everything = Examples.join(list(parts.values()))
    if not any(everything.labels):
        return _dealt(everything, ["train"] * 9 + ["dev"])
    given = {split: rows for split, part in parts.items() if len(rows := part.labelled())}
    held_out = {split: given.pop(split) for split in ("dev", "test") if split in given}
    pieces: list[tuple[str | None, Examples]] = [("train", rows) for rows in given.values()]
    if held_out and None in given and "train" in given:
        log.warning("%s is in no split, so it is trained on. If it is dev or test, name it so.", given[None].names[0])
    if not held_out or not (given or "train" in parts):
        if held_out:
            log.warning("%s has no train split, so its rows are dealt anew into train, dev and test.", name)
        pieces = list(_dealt(everything.labelled(), ["train", "test", "train", "dev", "train"]).items())
    elif len(held_out) == 1:  # the paper takes dev from the test set
        pieces += _dealt(held_out.popitem()[1], ["test", "dev", "test", "test", "test"]).items()
    else:
        pieces += held_out.items()
    pieces.append(("train", everything.take(row for row, label in enumerate(everything.labels) if label is None)))
    return {str(split): rows for split, rows in _joined(pieces).items()}


def one_against_rest(parts: Parts, classes: Sequence[str], name: str) -> dict[str, Parts]:
    """A domain for each class: is this that class, or one outside `classes`? No two domains share a row."""
    if not parts.keys() >= _TASK_ROWS.keys():
        raise InputError(f"{name}: needs its own train and test splits to make examples.tasks from.")
    tasks: dict[str, Parts] = {label: {} for label in classes}
    wanted = [label_key(label) for label in classes]
    for split, most in _TASK_ROWS.items():
        rows = _by_content(parts[split].labelled())
        keys = [label_key(label or "") for label in rows.labels]
        others = [row for row, key in enumerate(keys) if key not in wanted]
        for number, label in enumerate(classes):
            yes = [row for row, key in enumerate(keys) if key == wanted[number]][:most]
            no = others[number :: len(classes)][: len(yes)]
            if not no:
                raise InputError(f"{name}: its {split} split lacks {label}, or other classes. Change examples.tasks.")
            chosen = rows.take(yes + no)
            tasks[label][split] = Examples(chosen.inputs, ["yes"] * len(yes) + ["no"] * len(no), chosen.names)
    return tasks


def by_domain(found: Sequence[tuple[Part, Examples]]) -> dict[str, Parts]:
    spellings = {accent_key(domain): domain for (domain, _), _ in sorted(found, key=lambda p: p[0][0], reverse=True)}
    pieces: dict[str, list[tuple[str | None, Examples]]] = defaultdict(list)
    for (domain, split), examples in found:
        pieces[spellings[accent_key(domain)]].append((split, examples))
    return {domain: _joined(pieces[domain]) for domain in sorted(pieces, key=accent_key)}


def require_path(path: Path) -> None:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder. Check the path.")


def _published(folder: Path) -> dict[str | None, Path]:
    return {split: path for path in sorted(folder.iterdir()) if (split := digit_split(path))}


def _image_parts(folder: Path, size: int) -> Parts:
    files = _published(folder)
    return {split: read_digits(path, size) for split, path in files.items()} or read_image_folder(folder, size)


def _text_parts(path: Path, terms: int) -> dict[Part, Examples]:
    return {part_named(path): read_counts(path, terms)} if path.suffix.lower() in COUNT_SUFFIXES else read_texts(path)


def _joined(pieces: Iterable[tuple[str | None, Examples]]) -> Parts:
    by_split = defaultdict(list)
    for split, examples in pieces:
        if len(examples):
            by_split[split].append(examples)
    return {split: Examples.join(parts) for split, parts in by_split.items()}


def _by_content(examples: Examples) -> Examples:
    """A shuffle that any order of the same rows arrives at."""
    digests = list(examples.digests())
    return examples.take(sorted(range(len(examples)), key=digests.__getitem__))


def _dealt(examples: Examples, pattern: Sequence[str]) -> Splits:
    """Deals each class's rows round the splits, like cards."""
    labels = [label_key(label or "") for label in examples.labels]
    split_of: dict[bytes, str] = {}
    rows = defaultdict(list)
    for _, digest, row in sorted(zip(labels, examples.digests(), range(len(labels)), strict=True)):
        rows[split_of.setdefault(digest, pattern[len(split_of) % len(pattern)])].append(row)
    return {split: examples.take(chosen) for split, chosen in rows.items()}
