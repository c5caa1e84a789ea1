"""The spreadsheet of a review, for people who work away from its page: how it is written, and how it comes back."""

import csv
import io
import logging
import re
import unicodedata
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from rapidfuzz import fuzz

from speech_da.data_prep.formats.review_garbling import is_garbled, is_simplified
from speech_da.data_prep.sheets import SHEET_SUFFIXES, column_key, read_sheets, refuse_error_values
from speech_da.errors import InputError, bullet_list, raise_problems
from speech_da.files import visible_files, write_atomically
from speech_da.manifest import Utterance

log = logging.getLogger(__name__)

MAX_TEXT_CHARACTERS = 2000  # ten times what can be said in a clip
_TABLES = (*SHEET_SUFFIXES, ".txt", ".xls", ".xlsm", ".xlsb", ".ods", ".numbers")
_OWN = (".jsonl", ".json", ".wav")
_REWORDED = 60  # likeness, of 100, from which a cell is a wording of the clip and no remark on it
_COLUMNS = ("clip", "text", "checked", "notes")
_ADVICE = "Correct the text. If it is right already, type yes under checked; if nobody could tell, type unusable."
_GARBLED = "has lost letters, as when it is saved as plain CSV. Restore them, and save it as CSV UTF-8 or xlsx."
_MARKS = {
    **dict.fromkeys("yes y x ok okay true 1 done checked correct corrected ✓ ✔ ✅".split(), "checked"),  # noqa: SIM905
    **dict.fromkeys(("unusable", "bad", "noise"), "unusable"),
    **dict.fromkeys(("no", "n", "false", "0", "skip", "skipped"), "open"),
}
_CLIP = re.compile(r"\b\d+-([0-9a-f]{8})\b", re.IGNORECASE)
_FORMULA = ("=", "+", "-", "@", "#", "'")
_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")


class Decision(NamedTuple):
    """Only a checked clip has a text."""

    status: Literal["open", "checked", "skipped", "unusable"]
    text: str | None = None


class Row(NamedTuple):
    """Its decision is None if it is as it was sent, and open if it is marked no."""

    origin: str
    decision: Decision | None
    text: str


def clip_file(number: int, clip: str) -> str:
    """From a clip's place in the queue and its id, a part of which keeps another review's sheet from fitting."""
    return f"clips/{number:04}-{clip[:8]}.wav"


def write_sheet(path: Path, texts: Mapping[str, str]) -> None:
    """`texts` are the model's, by `clip_file`. The byte-order mark tells Excel that they are UTF-8."""
    lines = io.StringIO()
    rows = [[name, f"'{text}" if _needs_guard(text) else text, "", ""] for name, text in texts.items()]
    rows[0][-1] = _ADVICE
    csv.writer(lines).writerows([_COLUMNS, *rows])
    with write_atomically(path) as file:
        file.write(lines.getvalue().encode("utf-8-sig", errors="replace"))


def read_returned(folder: Path, queue: Mapping[str, Utterance]) -> dict[str, dict[str, Row]]:
    """By name, the oldest first, each sheet's rows by `review_id`. A sheet may lie anywhere in the folder."""
    files = [path for path in visible_files(folder) if path.suffix.lower() not in _OWN and path.name[0] != "~"]
    files.sort(key=lambda path: (path.stat().st_mtime_ns, path))  # "~" above is Excel's lock
    sheets = {path.relative_to(folder).as_posix(): _read_sheet(path, queue) for path in files}
    if others := [name for name, rows in sheets.items() if not rows]:
        log.warning("%s: not reading these, which are no CSV or xlsx with its clips:%s", folder, bullet_list(others))
    return sheets


def _read_sheet(path: Path, queue: Mapping[str, Utterance]) -> dict[str, Row]:
    if (suffix := path.suffix.lower()) not in _TABLES:
        return {}
    if suffix not in (*SHEET_SUFFIXES, ".txt"):
        raise InputError(f"{path}: {suffix} files are not read. Save it as CSV or xlsx, and move this one away.")
    clips = {clip[:8]: clip for clip in queue}
    rows, problems = dict[str, Row](), []
    for origin, cells, others in _rows(path):
        try:
            if cells.pop("beyond"):
                raise InputError("has more cells than the header. Put text that holds a comma in quotes.")
            refuse_error_values(cells)
            if not ((name := _CLIP.search(cells["clip"])) and (clip := clips.get(name[1].lower()))):
                raise InputError(f"{cells['clip']!r} is no clip of this review. Restore its name, or remove the row.")
            row = Row(origin, *_decision(cells["text"], cells["checked"], heard := tidy_text(queue[clip].text or "")))
            if row.text == heard and row.decision in (None, Decision("checked", heard)):
                _refuse_rewording(others, heard)
            first = rows[clip] = rows[clip] if clip in rows and rows[clip].decision else row
            if row.decision not in (None, first.decision):
                raise InputError(f"the same clip is on {first.origin}, filled in otherwise. Keep one.")
        except InputError as error:
            problems.append(f"{origin}: {error}")
    if is_simplified([(row.text, tidy_text(queue[clip].text or "")) for clip, row in rows.items()]):
        problems.append(f"{path}: {_GARBLED}")
    raise_problems(problems)
    return rows


def tidy_text(text: str) -> str:
    """What a person typed, on one line."""
    if len(text) > MAX_TEXT_CHARACTERS:
        raise InputError(f"the text is over {MAX_TEXT_CHARACTERS:,} characters. Keep to what is said in the clip.")
    printable = "".join(" " if unicodedata.category(character) in ("Cc", "Cs") else character for character in text)
    return " ".join(unicodedata.normalize("NFC", printable).split())


def _rows(path: Path) -> Iterator[tuple[str, dict[str, str], list[str]]]:
    """Each row's place, its cells by column, and its other cells. A table that names no clip is the user's own."""

    def score(cells: list[str]) -> int:
        if set(_COLUMNS[:3]) <= (keys := set(map(column_key, cells))):
            return 2
        return int({"clip", "text"} <= keys or any(map(_CLIP.search, cells)))

    for sheet in read_sheets(path, score, multiline=True):
        if score(sheet.header) < 2:
            raise InputError(f"{path}: no header names the columns clip, text and checked. Restore those names.")
        keys = list(map(column_key, sheet.header))
        if twice := [name for name in _COLUMNS[:3] if keys.count(name) > 1]:
            raise InputError(f"{path}: has two columns called {twice[0]}. Rename the one that should not be read.")
        places = {name: keys.index(name) for name in _COLUMNS[:3]}
        for origin, cells in sheet.rows:
            if cells != sheet.header:  # or tables were joined end to end
                row = {name: cells[place] if place < len(cells) else "" for name, place in places.items()}
                # A bare comma pushes the rest of the text under `checked`, and an empty cell past the header.
                is_shifted = len(cells) > len(keys) and path.suffix.lower() != ".xlsx"
                others = [cell for place, cell in enumerate(cells) if place not in places.values()]
                yield origin, row | {"beyond": row["checked"] if is_shifted else ""}, others


def _decision(cell: str, mark: str, heard: str) -> tuple[Decision | None, str]:
    """With the row's text, which is `heard` if nobody changed it."""
    if (status := _MARKS.get(mark.casefold().strip(".!\ufe0f"))) is None and mark:
        raise InputError(f"checked is {mark[:40]!r}. Type yes, no or unusable, or leave it empty.")
    if _CLIP.search(cell.partition("\n")[2]):
        raise InputError("a quotation mark that opens here takes in the rows after it. Close it or remove it.")
    if _plain(text := tidy_text(cell)) == _plain(heard):
        text = heard
    elif text.startswith("'") and (_needs_guard(text[1:]) or (_needs_guard(heard) and not heard.startswith("'"))):
        text = text[1:]
    if status in ("open", "unusable"):
        return Decision("open" if status == "open" else "unusable"), text
    if is_garbled(text, heard):
        raise InputError(f"{text[:40]!r} {_GARBLED} If nobody could tell the words, type unusable under checked.")
    if heard and not text and not status:
        raise InputError("the text is gone. Under checked, type yes if nothing is said, or else unusable or no.")
    return Decision("checked", text) if status or text != heard else None, text


def _refuse_rewording(cells: list[str], heard: str) -> None:
    for cell in cells:
        if cell != _ADVICE and _plain(cell) != _plain(heard) and fuzz.ratio(cell.lower(), heard.lower()) >= _REWORDED:
            raise InputError(f"{cell[:40]!r} seems a correction, in another column. Move it under text, or remove it.")


def _plain(text: str) -> str:
    """A spreadsheet may straighten or curl quotes, and may keep or drop the guard."""
    return text.translate(_QUOTES).lstrip("'")


def _needs_guard(text: str) -> bool:
    """Whether a spreadsheet would run it, or save it as a number or a date, which would then pass for a correction."""
    is_number = any(map(str.isdigit, text)) and len(re.findall(r"[^\W\d]+", text)) < 2
    return is_number or text.startswith(_FORMULA) or text.casefold() in ("true", "false")
