"""A table with a row for each clip: CSV, TSV, xlsx, or a Hugging Face audio folder's `metadata` files."""

import logging
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from speech_da.audio.files import SUFFIXES
from speech_da.data_prep.clips import Clip, Corpus, Reading
from speech_da.data_prep.columns import Record, clips_from, find_roles, json_records, listing_split, role_of
from speech_da.data_prep.sheets import SHEET_SUFFIXES, Sheet, read_sheets, refuse_error_values
from speech_da.data_prep.sources import warn_of_unread
from speech_da.errors import InputError
from speech_da.files import visible_files
from speech_da.manifest import split_named

log = logging.getLogger(__name__)

_AUDIO_NAME = re.compile(f"({'|'.join(map(re.escape, SUFFIXES))})\\s*([,;]|$)", re.IGNORECASE)


def read(source: Path, reading: Reading) -> Iterator[Clip]:
    for path in _tables(source):
        if path.suffix.lower() == ".jsonl":
            yield from clips_from(path, json_records(path, reading, reading.columns), reading, listing_split(path))
            continue
        found = False
        for sheet in read_sheets(path, lambda cells: _header_score(cells, reading.columns)):
            found = True
            records = _records(path, sheet, reading)
            yield from clips_from(path, records, reading, split_named(sheet.title) or listing_split(path))
        if not found:
            expected = reading.columns.get("audio", "audio, file_name or path")
            raise InputError(
                f"{path}: no header names the audio column ({expected}). "
                "Add a row such as audio,text,speaker,accent, or name yours with --column audio=NAME."
            )


def _tables(source: Path) -> list[Path]:
    if not source.is_dir():
        return [source]
    tables = [p for p in visible_files(source) if p.suffix.lower() in (*SHEET_SUFFIXES, ".jsonl") and p.name[0] != "~"]
    beside = [path for path in tables if path.parent == source and path.suffix.lower() in SHEET_SUFFIXES]
    chosen = [path for path in tables if path.stem.lower() == "metadata"] or [p for p in beside if split_named(p.name)]
    if not chosen and len(beside) != 1:
        raise InputError(f"{source}: holds no metadata.csv, and {len(beside)} other tables. Name the table's file.")
    warn_of_unread(tables, chosen or beside)
    return chosen or beside


def _header_score(cells: list[str], chosen: Mapping[str, str]) -> int:
    roles = {role_of(cell, chosen) for cell in cells} - {None}
    return len(roles) if "audio" in roles else 0


def _records(path: Path, sheet: Sheet, reading: Reading) -> Iterator[Record]:
    try:
        roles = find_roles(sheet.header, reading.columns)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if absent := [name for role, name in reading.columns.items() if name and role not in roles]:
        raise InputError(f"{path}: has no column {absent[0]!r}. Choose from: {', '.join(filter(None, sheet.header))}.")
    if "start" not in roles:  # then a duration only describes the file, in whatever unit, and the file knows better
        roles.pop("duration", None)
    ignored = [column for column in sheet.header if column and column not in roles.values()]
    log.info(
        "%s: reading %s.%s",
        sheet.title,
        ", ".join(f"{role} from {column!r}" for role, column in roles.items()),
        f" Ignoring {', '.join(map(repr, ignored))}; --column ROLE=NAME takes one in." if ignored else "",
    )
    places = {role: sheet.header.index(column) for role, column in roles.items()}
    for origin, cells in sheet.rows:
        if cells == sheet.header:  # tables that were joined end to end
            continue
        with reading.row(origin):
            _check_cells(cells, len(sheet.header))
            row = {role: cells[place] for role, place in places.items() if place < len(cells) and cells[place]}
            refuse_error_values(row)
            if sheet.decimal_comma:
                row |= {role: row[role].replace(",", ".") for role in ("start", "end", "duration") if role in row}
            yield origin, row


def _check_cells(cells: list[str], columns: int) -> None:
    if any(cells[columns:]):
        raise InputError(f"has {len(cells)} cells under a header of {columns}. Put text that holds a comma in quotes.")
    if any(_AUDIO_NAME.search(cell.partition("\n")[2]) for cell in cells if "\n" in cell):
        raise InputError("a quotation mark that opens here takes in the rows after it. Close it or remove it.")


CORPUS = Corpus(read, options=("audio_root", "columns"))
