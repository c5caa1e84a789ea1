"""The text of a typed-up file, plain or Word, with a line for each paragraph."""

import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from speech_da.errors import InputError
from speech_da.files import read_lines
from speech_da.typed_lines import is_stamp, may_be_speaker

SUFFIXES = (".txt", ".docx")
OTHER_SUFFIXES = (".doc", ".odt", ".pages", ".pdf", ".rtf")
SAVE_AS = "Save it as Word (.docx) or plain text (.txt)."
_MOST_BYTES = 200 * 2**20  # unpacked, with its pictures
_COLUMN_TITLES = frozenset(
    """speaker name who time timestamp timecode start end text transcript speech content dialogue utterance said no #
    line sprecher zeit""".split()  # noqa: SIM905
)
# Tracked insertions are text, and deletions are not. Neither is a text box, which lies in a paragraph of its own.
_RUNS = ".//w:r[not(ancestor::w:del or ancestor::w:moveFrom or ancestor::w:txbxContent)]"


def is_lock_file(path: Path) -> bool:
    """Word keeps one beside each open document."""
    return path.name.startswith("~$")


def read_typed(path: Path) -> str:
    if path.suffix.lower() in OTHER_SUFFIXES:
        raise InputError(f"{path}: this kind of file cannot be read. {SAVE_AS}")
    if path.suffix.lower() == ".docx":
        return "\n".join(_word_lines(path)).strip()
    text = "".join(line for _, line in read_lines(path)).strip()
    if text.startswith("{\\rtf"):
        raise InputError(f"{path}: holds rich text (RTF), despite its name. {SAVE_AS}")
    if "\0" in text or "\x1b" in text:
        raise InputError(f"{path}: holds control characters. Save it as plain UTF-8 text.")
    return text


def _word_lines(path: Path) -> list[str]:
    import docx  # slow to import

    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        document = docx.Document(str(path)) if size <= _MOST_BYTES else None
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError, SyntaxError):
        raise InputError(f"{path}: is not a whole Word document, or has a password. {SAVE_AS}") from None
    if document is None:
        raise InputError(f"{path}: holds over {_MOST_BYTES >> 20} MB. Save it as plain text (.txt).")
    titles = {
        style.style_id for style in document.styles if (style.name or "").startswith(("Head", "Title", "Subtitle"))
    }
    return list(_lines_in(document.element.body, titles))


def _lines_in(parent: Any, titles: set[str]) -> Iterator[str]:
    """A paragraph in a heading's style was not said, unless it names the next speaker."""
    for element in parent:
        kind = element.tag.rpartition("}")[2]
        if kind == "p":
            text = "".join(run.text for run in element.xpath(_RUNS))
            yield text if element.style not in titles or text.rstrip().endswith(":") else ""
        elif kind == "tbl":
            rows = [["\n".join(_lines_in(cell, titles)).strip() for cell in row.tc_lst] for row in element.tr_lst]
            yield from ("", *_table_lines(rows), "")
        elif kind in ("sdt", "sdtContent"):  # a template's field
            yield from _lines_in(element, titles)


def _table_lines(rows: list[list[str]]) -> Iterator[str]:
    """Times and line numbers are left out, and a name in front of the speech becomes its label."""
    for number, row in enumerate(rows):
        if not number and len(row) > 1 and {cell.lower().strip(":.") for cell in row} <= _COLUMN_TITLES | {""}:
            continue
        cells = [
            cell
            for n, cell in enumerate(row)
            if cell and not (is_stamp(cell) or (cell.isdecimal() and n < len(row) - 1))
        ]
        if len(cells) > 1 and may_be_speaker(name := " ".join(cells[0].split()).rstrip(":")):
            yield f"{name}: {' '.join(cells[1:])}"
        else:
            yield " ".join(cells)
