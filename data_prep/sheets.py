"""Rows of cells from CSV, TSV and xlsx files, however they were saved."""

import csv
import logging
import re
import warnings
import zipfile
import zlib
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, suppress
from datetime import time, timedelta
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from speech_da.errors import InputError
from speech_da.files import MAX_LINE_CHARACTERS, read_lines

log = logging.getLogger(__name__)

SHEET_SUFFIXES = (".csv", ".tsv", ".xlsx")
MAX_WORKBOOK_BYTES = 2 * 2**30  # unpacked
_HEADER_WITHIN_ROWS = 50
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')
_UNQUOTED = re.compile(r'(?:[^"]|"")*+')
_ESCAPED_SPACE = re.compile(r"_x000[9A-D]_", re.IGNORECASE)  # xlsx's way, which files converted from it keep
# What a failed formula shows in Excel, Google Sheets and LibreOffice, in their commonest languages.
_ERROR_VALUE = re.compile(
    r"#(N/[ABD]|NV|\u041d/\u0414|GETTING_DATA|##+)|Err:\d{3}|#[¡¿]?(BEZUG|BLOCKED|BUSY|CALC|CONNECT|DIV/0|ERROR|FIELD"
    r"|NAAM|NAME|NOM|NOMBRE|NOME|NULL?|NULO|N[UÚ]M|REF|RIF|SPILL|UNKNOWN|VALEUR|VALORE?|VALUE|WAARDE|WERT|ZAHL"
    r"|ДЕЛ/0|ЗНАЧ|ИМЯ|ССЫЛКА|ЧИСЛО)[!?]"
)

Row = tuple[str, list[str]]  # "file:line", and its cells


class Sheet(NamedTuple):
    title: str
    header: list[str]
    rows: Iterator[Row]  # those under the header that are not empty
    decimal_comma: bool = False


def read_sheets(path: Path, score: Callable[[list[str]], int], multiline: bool = False) -> Iterator[Sheet]:
    """The file's tables. The header is the early row, under any separator, that `score` likes best, if any.

    With `multiline`, a quoted cell may hold line breaks between tabs or bars too, if the file's quotes all pair up.
    """
    suffix = path.suffix.lower()
    if suffix in (".xls", ".ods", ".numbers", ".parquet"):
        raise InputError(f"{path}: {suffix} files are not read. Save it as CSV or xlsx.")
    if suffix == ".xlsx":
        yield from _worksheets(path, score)
        return
    # Where a row has no separator at all, all four tie, and the first is taken.
    separators = "\t,;|" if suffix == ".tsv" else ",\t;|"
    choices = {separator: _best_row(_text_rows(path, separator, strict=False), score) for separator in separators}
    separator = max(choices, key=lambda separator: choices[separator][0])
    best, index = choices[separator]
    if best:
        quoted = multiline and _is_well_quoted(path, separator)
        rows = islice(_text_rows(path, separator, strict=True, quoted=quoted), index, None)
        yield Sheet(path.name, next(rows)[1], rows, decimal_comma=separator == ";")


def column_key(name: str) -> str:
    """So that `File Name`, `file_name` and `FILENAME` are one."""
    return re.sub(r"[\W_]", "", name.casefold())


def refuse_error_values(cells: Mapping[str, str]) -> None:
    """`cells` are those that will be used, by what they hold."""
    for role, cell in cells.items():
        if _ERROR_VALUE.fullmatch(cell):
            raise InputError(f"the {role} is {cell}, a spreadsheet's error. Mend its formula, or empty the cell.")


def _best_row(rows: Iterator[Row], score: Callable[[list[str]], int]) -> tuple[int, int]:
    scores = [score(cells) for _, cells in islice(rows, _HEADER_WITHIN_ROWS)] or [0]
    return max(scores), scores.index(max(scores))


def _is_well_quoted(path: Path, separator: str) -> bool:
    try:
        deque(_quoted_rows(path, separator, strict=True), maxlen=0)
    except InputError:
        return False
    return True


def _text_rows(path: Path, separator: str, strict: bool, quoted: bool = False) -> Iterator[Row]:
    split = _quoted_rows(path, separator, strict) if quoted or separator in ",;" else _unquoted_rows(path, separator)
    for number, cells in split:
        if any(cells := list(map(_plain, cells))):
            yield f"{path}:{number}", cells


def _plain(cell: str) -> str:
    return (_ESCAPED_SPACE.sub(" ", cell) if "_x" in cell else cell).strip()


def _unquoted_rows(path: Path, separator: str) -> Iterator[tuple[int, list[str]]]:
    """A sentence may open a quote and never close it, as in Common Voice. So a cell goes on to further lines only if
    its quote closes before the next separator."""
    lines = ((number, line.rstrip("\n").split(separator)) for number, line in read_lines(path))
    ahead: deque[tuple[int, list[str]]] = deque()

    def next_line() -> tuple[int, list[str]] | None:
        return ahead.popleft() if ahead else next(lines, None)

    while row := next_line():
        number, cells = row
        while cells[-1].startswith('"') and _UNQUOTED.fullmatch(cells[-1], 1):
            size, taken = 0, []
            while following := next_line():
                taken.append(following)
                size += len(first := following[1][0]) + 1
                if len(following[1]) > 1 or not _UNQUOTED.fullmatch(first) or size > MAX_LINE_CHARACTERS:
                    break
            if not _QUOTED.fullmatch(whole := "\n".join([cells[-1], *(each[0] for _, each in taken)])):
                ahead.extendleft(reversed(taken))
                break
            cells[-1:] = [whole, *taken[-1][1][1:]]
        yield number, [_without_quotes(cell) if cell.startswith('"') else cell for cell in cells]


def _without_quotes(cell: str) -> str:
    return match[1].replace('""', '"') if (match := _QUOTED.fullmatch(cell)) else cell


def _quoted_rows(path: Path, separator: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(MAX_LINE_CHARACTERS)
    lines = (line for _, line in read_lines(path))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    number = 1
    try:
        for cells in reader:
            yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise InputError(
                f"{path}:{number}: a quotation mark is out of place ({error}). "
                'Put the whole cell in quotes, and write each " inside it twice.'
            ) from None


def _worksheets(path: Path, score: Callable[[list[str]], int]) -> Iterator[Sheet]:
    import openpyxl  # slow to import

    unreadable = InputError(f"{path}: not a whole xlsx workbook, or locked by a password. Save it again, or as CSV.")
    faults = (zipfile.BadZipFile, zlib.error, KeyError, SyntaxError, ValueError, TypeError)  # SyntaxError: bad XML

    def rows(sheet: Any) -> Iterator[Row]:
        sheet.reset_dimensions()  # some programs record the wrong size
        try:
            for number, values in enumerate(sheet.iter_rows(values_only=True), start=1):
                if any(cells := [_cell_text(value) for value in values]):
                    yield f"{path}[{sheet.title}]:{number}", cells
        except faults:
            raise unreadable from None

    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise InputError(f"{path}: unpacks to over the limit of {MAX_WORKBOOK_BYTES >> 30} GB. Save it as CSV.")
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles, which do not matter here
            workbook = openpyxl.load_workbook(path, read_only=True, data_only=True)
    except faults:
        raise unreadable from None
    with closing(workbook):
        for sheet in workbook.worksheets:
            best, index = _best_row(rows(sheet), score)
            if best and sheet.sheet_state == "visible":
                body = islice(rows(sheet), index, None)
                yield Sheet(sheet.title, next(body)[1], body)
            elif next(rows(sheet), None):
                cause = "is hidden" if best else "has no header that names the expected columns"
                log.warning("%s: not reading the sheet %r, which %s.", path, sheet.title, cause)


def _cell_text(value: Any) -> str:
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else value.isoformat() if isinstance(value, time) else _plain(str(value))
