"""The spreadsheet of a review, for people who work away from its page: how it is written, and how it comes back."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from speech_da.data_prep.sheets import SHEET_SUFFIXES, column_key, read_sheets, refuse_error_values
from speech_da.errors import InputError, raise_problems
from speech_da.files import write_atomically
from speech_da.manifest import Utterance

MAX_TEXT_CHARACTERS = 2000  # ten times what can be said in a clip
_COLUMNS = ("clip", "text", "checked", "notes")
_ADVICE = "Correct the text. If it is right already, type yes under checked; if nobody could tell, type unusable."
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


def sheets_in(folder: Path) -> list[Path]:
    """The oldest first. A copy may have come back as `sheet.xlsx`, `Sheet (1).csv` or `ana-sheet.csv`."""
    tables = (path for path in folder.iterdir() if path.suffix.lower() in (*SHEET_SUFFIXES, ".xls", ".ods", ".numbers"))
    visible = [path for path in tables if not path.name.startswith((".", "~"))]  # the latter is Excel's lock
    return sorted(visible, key=lambda path: (path.stat().st_mtime_ns, path))


def read_sheet(path: Path, queue: Mapping[str, Utterance]) -> dict[str, tuple[str, Decision]]:
    """By `clip_id`, the place and the decision of each row that a person changed or marked."""
    clips = {clip[:8]: clip for clip in queue}
    decided, problems = dict[str, tuple[str, Decision]](), []
    for origin, cells in _rows(path):
        try:
            if cells.pop("beyond"):
                raise InputError("has more cells than the header. Put text that holds a comma in quotes.")
            refuse_error_values(cells)
            if not (clip := clips.get(_short_id(cells["clip"]))):
                raise InputError(f"{cells['clip']!r} is no clip of this review. Restore its name, or remove the row.")
            if decision := _decision(cells["text"], cells["checked"], queue[clip].text or ""):
                first, earlier = decided.setdefault(clip, (origin, decision))
                if earlier != decision:
                    raise InputError(f"the same clip is on {first}, filled in otherwise. Keep one.")
        except InputError as error:
            problems.append(f"{origin}: {error}")
    raise_problems(problems)
    return decided


def clips_on(path: Path, queue: Mapping[str, Utterance]) -> list[str]:
    """The ids of all that the sheet lists, decided or not."""
    listed = {_short_id(cells["clip"]) for _, cells in _rows(path)}
    return [clip for clip in queue if clip[:8] in listed]


def tidy_text(text: str) -> str:
    """What a person typed, on one line."""
    if len(text) > MAX_TEXT_CHARACTERS:
        raise InputError(f"the text is over {MAX_TEXT_CHARACTERS:,} characters. Keep to what is said in the clip.")
    printable = "".join(" " if unicodedata.category(character) in ("Cc", "Cs") else character for character in text)
    return " ".join(unicodedata.normalize("NFC", printable).split())


def _rows(path: Path) -> Iterator[tuple[str, dict[str, str]]]:
    """A table of the user's own may lie in the folder too, so only one that is called a sheet must be one."""

    def score(cells: list[str]) -> int:
        return 1 if set(_COLUMNS[:3]) <= set(map(column_key, cells)) else 0

    must_be_one, is_one = "sheet" in path.stem.casefold(), False
    for sheet in (
        read_sheets(path, score, multiline=True) if must_be_one or path.suffix.lower() in SHEET_SUFFIXES else ()
    ):
        is_one, keys = True, list(map(column_key, sheet.header))
        if twice := [name for name in _COLUMNS[:3] if keys.count(name) > 1]:
            raise InputError(f"{path}: has two columns called {twice[0]}. Rename the one that should not be read.")
        for origin, cells in sheet.rows:
            if cells != sheet.header:  # or tables were joined end to end
                padded = cells + [""] * len(keys)
                row = {name: padded[keys.index(name)] for name in _COLUMNS[:3]}
                # A bare comma pushes the rest of the text under `checked`, and an empty cell past the header.
                is_shifted = len(cells) > len(keys) and path.suffix.lower() != ".xlsx"
                yield origin, row | {"beyond": row["checked"] if is_shifted else ""}
    if must_be_one and not is_one:
        raise InputError(f"{path}: no header names the columns clip, text and checked. Restore that row.")


def _short_id(cell: str) -> str:
    return match[1].lower() if (match := _CLIP.search(cell)) else ""


def _decision(cell: str, mark: str, heard: str) -> Decision | None:
    if (status := _MARKS.get(mark.casefold().strip(".!\ufe0f"))) is None and mark:
        raise InputError(f"checked is {mark[:40]!r}. Type yes or unusable, or leave it empty.")
    if status in ("open", "unusable"):
        return Decision("unusable") if status == "unusable" else None
    if _CLIP.search(cell.partition("\n")[2]):
        raise InputError("a quotation mark that opens here takes in the rows after it. Close it or remove it.")
    text = tidy_text(cell)
    # A spreadsheet may straighten or curl quotes, and may keep or drop the guard.
    if text.translate(_QUOTES).lstrip("'") == (heard := tidy_text(heard)).translate(_QUOTES).lstrip("'"):
        return Decision("checked", heard) if status else None
    if text.startswith("'") and (_needs_guard(text[1:]) or (_needs_guard(heard) and not heard.startswith("'"))):
        text = text[1:]
    if not text and not status:
        raise InputError("the text is gone. Under checked, type yes if nothing is said, or else unusable or no.")
    return Decision("checked", text)


def _needs_guard(text: str) -> bool:
    """Whether a spreadsheet would run it, or save it as a number or a date, which would then pass for a correction."""
    is_number = any(map(str.isdigit, text)) and len(re.findall(r"[^\W\d]+", text)) < 2
    return is_number or text.startswith(_FORMULA) or text.casefold() in ("true", "false")
