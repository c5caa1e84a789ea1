"""NeMo manifests, which are also this tool's own: one file, a folder of them, or a prepared corpus."""

from collections.abc import Iterator
from pathlib import Path

from speech_da.data_prep.clips import Clip, Corpus, Reading
from speech_da.data_prep.columns import clips_from, json_records, listing_split
from speech_da.data_prep.prepared import RECORD
from speech_da.data_prep.sources import warn_of_unread
from speech_da.errors import InputError
from speech_da.manifest import split_named

# Other keys, such as `wav` or `words`, must not compete with the format's own.
_KEYS = {"audio": "audio_filepath", "text": "text", "start": "offset", "duration": "duration", "end": ""}


def read(source: Path, reading: Reading) -> Iterator[Clip]:
    below = sorted(source.glob("*/*.jsonl"))
    beside = [path for path in source.glob("[!.]*.json*") if path.name != RECORD]
    prepared = below if not beside or any(split_named(path.name) for path in below) else []
    chosen = prepared or json_files(source)
    warn_of_unread(below + beside, chosen)
    for path in chosen:
        records = json_records(path, reading, {**_KEYS, **reading.columns})
        for clip in clips_from(path, records, reading, listing_split(path)):
            if prepared and not clip.labels and not listing_split(path.parent):
                clip.labels = (path.parent.name,)
            yield clip


def json_files(source: Path) -> list[Path]:
    paths = sorted(source.glob("[!.]*.json*")) if source.is_dir() else [source]
    if not paths:
        raise InputError(f"{source}: holds no .json or .jsonl file. Name the manifest, or the folder that holds it.")
    return paths


CORPUS = Corpus(read, options=("audio_root", "columns"))
