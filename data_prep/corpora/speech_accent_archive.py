"""The Speech Accent Archive (Steven Weinberger, CC BY-NC-SA), as Kaggle packs it: everyone reads one passage."""

from collections.abc import Iterator
from pathlib import Path

from speech_da.audio.clips import audio_files
from speech_da.data_prep.clips import Clip, Corpus, Reading
from speech_da.data_prep.columns import years
from speech_da.data_prep.sheets import column_key, read_sheets
from speech_da.data_prep.sources import find_files
from speech_da.errors import InputError
from speech_da.typed_files import read_typed


def read(source: Path, reading: Reading) -> Iterator[Clip]:
    table = find_files(source, "speakers_all.csv")[0]
    passage = read_typed(find_files(table.parent, "reading-passage.txt")[0])
    sheet = next(read_sheets(table, lambda cells: {"filename", "nativelanguage"} <= set(map(column_key, cells))), None)
    if sheet is None:
        raise InputError(f"{table}: has no header with filename and native_language. Download it again.")
    audio = {path.stem.lower(): path for path in audio_files(table.parent)}
    columns, listed = [column_key(name) for name in sheet.header], set()
    for origin, cells in sheet.rows:
        row = dict(zip(columns, cells, strict=False))
        name = row.get("filename", "").lower().removesuffix(".mp3")
        if name in audio:
            listed.add(name)
            labels = tuple(filter(None, (row.get("nativelanguage"), row.get("country"))))
            yield Clip(str(audio[name]), origin, passage, name, labels, age=years(row.get("age")))
        elif row.get("filemissing", "").lower() != "true":
            reading.problems.append(f"{origin}: there is no recording {name!r}. Download the archive again.")
    for name in sorted(audio.keys() - listed):
        yield Clip(str(audio[name]), str(table), passage, name)


CORPUS = Corpus(
    read,
    homepage="https://www.kaggle.com/datasets/rtatman/speech-accent-archive",
    accents={"english, usa": "US", "mandarin": "CN", "india": "IN"},
    many_labels=True,
)
