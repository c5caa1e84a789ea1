"""Mozilla's Common Voice (CC0): one language's folder, with `clips/` and its TSV files, from any release."""

import re
from collections.abc import Iterator
from pathlib import Path

from speech_da.data_prep.accents import OTHER
from speech_da.data_prep.clips import Clip, Corpus, Reading
from speech_da.data_prep.sheets import column_key, read_sheets, refuse_error_values
from speech_da.errors import InputError
from speech_da.manifest import split_named

_TABLES = ("train.tsv", "dev.tsv", "test.tsv", "validated.tsv")
_BETWEEN_LABELS = re.compile(r"\||,(?![^()]*\))")  # not the commas in "(India, Pakistan, Sri Lanka)"
_DECADES = "teens twenties thirties fourties fifties sixties seventies eighties nineties"
_YOUNGEST = {name: max(13, 10 * number) for number, name in enumerate(_DECADES.split(), start=1)}

# The other accents on the site's own list. Whoever ticks one of these as well is not counted as US or IN.
_OTHER_PRESETS = (
    "Australian English|Canadian English|England English|Filipino|Hong Kong English|Irish English|Malaysian English|"
    "New Zealand English|Scottish English|Singaporean English|Welsh English|"
    "Southern African (South Africa, Zimbabwe, Namibia)|South Atlantic (Falkland Islands, Saint Helena)|"
    "West Indies and Bermuda (Bahamas, Bermuda, Jamaica, Trinidad)"
)
_ACCENTS = {
    "us": "US",
    "United States English": "US",
    "indian": "IN",
    "India and South Asia (India, Pakistan, Sri Lanka)": "IN",
    **dict.fromkeys(_OTHER_PRESETS.split("|"), OTHER),
}


def read(source: Path, reading: Reading) -> Iterator[Clip]:
    tables = [source] if source.is_file() else _tables(source)
    in_a_split: set[str] = set()
    for path in tables:
        split = split_named(path.name)
        for clip in _read_table(path, reading):
            if split:
                clip.split = split
                in_a_split.add(clip.audio)
            elif clip.audio in in_a_split:
                continue
            elif in_a_split:
                clip.unused = "validated, but in none of Common Voice's own splits (--resplit uses them)"
            yield clip


def _tables(source: Path) -> list[Path]:
    """An archive unpacks to `cv-corpus-*/<language>/`."""
    for depth in ("", "*/", "*/*/"):
        tables = [path for name in _TABLES for path in source.glob(depth + name)]
        if len(folders := sorted({path.parent for path in tables})) > 1:
            raise InputError(f"{source}: holds several languages or releases. Name one, such as {folders[0]}.")
        if tables:
            return tables
    raise InputError(
        f"{source}: holds no validated.tsv or train.tsv. Give the language's folder, such as cv-corpus/en."
    )


def _read_table(path: Path, reading: Reading) -> Iterator[Clip]:
    sheet = next(read_sheets(path, lambda cells: {"path", "sentence"} <= set(map(column_key, cells))), None)
    if sheet is None:
        raise InputError(f"{path}: has no header with path and sentence. Is it from Common Voice?")
    columns, clips = [column_key(name) for name in sheet.header], path.parent / "clips"
    for origin, cells in sheet.rows:
        with reading.row(origin):
            row = dict(zip(columns, cells, strict=False))
            if not row.get("path") or "sentence" not in row or any(cells[len(columns) :]):
                raise InputError(f"has {len(cells)} cells under a header of {len(columns)}. Mend or remove the row.")
            refuse_error_values({"sentence": row["sentence"]})
            labels = _BETWEEN_LABELS.split(row.get("accents") or row.get("accent") or "")
            yield Clip(
                str(clips / (row["path"] if "." in row["path"] else f"{row['path']}.mp3")),  # as in the first release
                origin,
                row["sentence"] or None,
                row.get("clientid") or None,
                tuple(label.strip() for label in labels if label.strip()),
                age=_YOUNGEST.get(row.get("age", "").lower()),
            )


CORPUS = Corpus(read, homepage="https://datacollective.mozillafoundation.org", accents=_ACCENTS, many_labels=True)
