"""From a source's own labels to the accents that name a prepared corpus's folders."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from speech_da.config.yaml_text import read_yaml
from speech_da.data_prep.clips import Clip, Corpus
from speech_da.data_prep.sheets import column_key, read_sheets, refuse_error_values
from speech_da.errors import InputError, raise_problems
from speech_da.manifest import accent_key

log = logging.getLogger(__name__)

UNKNOWN = "unknown"  # no label
OTHER = "other"  # labels that nothing maps, or that disagree
MAX_ACCENTS = 500
_HEADER_WORDS = {"label", "labels", "accent", "accents", "domain", "from", "to"}


def read_accent_map(entries: Iterable[str]) -> dict[str, str]:
    """Accents by label. Each entry is a file, or `LABEL=ACCENT`."""
    accents: dict[str, str] = {}
    problems = []
    for entry in entries:
        for origin, label, accent in _pairs(entry):
            if not label.strip() or not accent.strip():
                problems.append(f"{origin}: needs a label and an accent, such as Mandarin and CN.")
            elif (first := accents.setdefault(_key(label), accent.strip())).casefold() != accent.strip().casefold():
                problems.append(f"{origin}: {label!r} is already mapped to {first}. Keep one.")
    raise_problems(problems)
    return accents


def assign_accents(
    clips: Sequence[Clip], corpus: Corpus, accent_map: Mapping[str, str], for_all: str | None, folders: Iterable[str]
) -> Counter[str]:
    """Set each clip's accent, spelled as in `folders` if it is there. Returns the labels that went to `other`."""
    built_in = {_key(label): accent for label, accent in corpus.accents.items()}
    counts = Counter(clip.labels for clip in clips)
    spelling = {accent_key(name): name for name in (UNKNOWN, OTHER, "US", "CN", "IN", *folders)}
    accents, unmapped = {}, Counter[str]()
    for labels, count in counts.most_common():
        accent = for_all or _mapped(labels, accent_map) or _mapped(labels, built_in)
        name = folder_name(accent or (UNKNOWN if not labels else OTHER if corpus.many_labels else labels[0]))
        accents[labels] = spelling.setdefault(accent_key(name), name)
        if accents[labels] == OTHER:
            unmapped[",".join(labels)] = count
    if len(names := set(accents.values())) > MAX_ACCENTS:
        raise InputError(
            f"The source names {len(names)} accents, over the limit of {MAX_ACCENTS}. If they are really speakers, "
            "say so with --layout or --column; or give one accent to all with --accent."
        )
    used = {_key(label) for labels in counts for label in (*labels, ",".join(labels))}
    if unused := [label for label in accent_map if label not in used]:
        log.warning("No clip has these labels of the accent map: %s.", ", ".join(map(repr, unused)))
    for clip in clips:
        clip.accent = accents[clip.labels]
    return unmapped


def folder_name(label: str) -> str:
    """Safe as a folder's name, in a shell, and in a list such as `data.target=CN,IN`."""
    label = unicodedata.normalize("NFKC", label).replace(".", "")
    name = "".join(c if c == "_" or unicodedata.category(c)[0] in "LMN" else " " for c in label)
    return "-".join(name.split())[:60] or OTHER


def _key(label: str) -> str:
    return re.sub(" ?[,|] ?", ",", " ".join(unicodedata.normalize("NFKC", label).casefold().split()))


def _mapped(labels: tuple[str, ...], accents: Mapping[str, str]) -> str | None:
    """The labels together, else each alone."""
    found = {accents[key].casefold(): accents[key] for key in map(_key, labels) if key in accents}
    return accents.get(_key(",".join(labels))) or (OTHER if len(found) > 1 else next(iter(found.values()), None))


def _pairs(entry: str) -> Iterator[tuple[str, str, str]]:
    """Each place, label and accent."""
    path = Path(entry)
    if "=" in entry and not path.is_file():
        label, accent = entry.rsplit("=", 1)
        yield f"--accent-map {entry}", label, accent
        return
    if path.suffix.lower() in (".yaml", ".yml", ".json"):
        tree = read_yaml(path)
        if not isinstance(tree, dict) or any(isinstance(value, dict) for value in tree.values()):
            raise InputError(f"{path}: not an accent map. Write `Mandarin: CN` or `CN: [Mandarin, Chinese]` lines.")
        for key, value in tree.items():
            pairs = [(label, key) for label in value] if isinstance(value, list) else [(key, value)]
            for label, accent in pairs:
                yield f"{path} ({key})", str(label or ""), str(accent or "")
        return
    # The header, or else the first row of two cells. Semicolons and tabs outrank the commas inside labels.
    sheet = next(read_sheets(path, _map_score), None)
    if sheet is None:
        raise InputError(f"{path}: not an accent map. Give it two columns, label and accent, or write LABEL=ACCENT.")
    first = [] if _is_header(sheet.header) else [(str(path), sheet.header)]
    order = [column_key(cell) for cell in sheet.header if cell]
    for origin, cells in (*first, *sheet.rows):
        if len(filled := list(filter(None, cells))) > 2:
            raise InputError(f"{origin}: has {len(filled)} cells, not two. Put a label that holds a comma in quotes.")
        label, accent = (*filled, "")[:2]
        try:
            refuse_error_values({"first cell": label, "second cell": accent})
        except InputError as error:
            raise InputError(f"{origin}: {error}") from None
        is_reversed = order[0] == "domain" or order[1].startswith("label")
        yield (origin, accent, label) if is_reversed else (origin, label, accent)


def _is_header(cells: list[str]) -> bool:
    return all(column_key(cell) in _HEADER_WORDS for cell in cells if cell)


def _map_score(cells: list[str]) -> int:
    filled = list(filter(None, cells))
    return 0 if len(filled) < 2 else 2 if _is_header(cells) else int(not any(re.search("[\t;]", c) for c in filled))
