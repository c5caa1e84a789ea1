"""The folder of `transcribe --out`: a name for each transcript, and a record of the audio that it came from."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from speech_da.errors import InputError
from speech_da.files import write_atomically
from speech_da.manifest import Utterance
from speech_da.terminal import stderr

_RECORDS = ".speech-da"
_MAX_NAME_BYTES = 255


def name_transcripts(names: Mapping[Utterance, Path], suffixes: Mapping[Utterance, str]) -> dict[Utterance, Path]:
    """`a.wav` gives `a.srt`, or `a.wav.srt` beside an `a.mp3`. Parts of it give `a.1.5-4s.srt`."""
    stems = {row: str(name.parent / name.stem) for row, name in names.items()}
    files = Counter(stem for stem, _ in {(stem.casefold(), row.audio_filepath) for row, stem in stems.items()})
    parts = Counter((row.audio_filepath, row.channel) for row in names)
    outputs, first = {}, dict[str, Utterance]()
    for row, stem in stems.items():
        is_part = row.offset or parts[row.audio_filepath, row.channel] > 1
        times = f".{round(row.offset, 3):.10g}-{round(row.offset + row.duration, 3):.10g}s" if is_part else ""
        output = outputs[row] = _fitted(
            Path(stem) if files[stem.casefold()] == 1 else names[row], times + suffixes[row]
        )
        if (other := first.setdefault(str(output).casefold(), row)) != row:
            raise InputError(
                f"{other.name} and {row.name} would both be written to {output}. Name the folder that holds both."
            )
    return outputs


def _fitted(stem: Path, suffix: str) -> Path:
    """A name that would be too long is cut, and ends in a hash that keeps it apart from others."""
    name = stem.name
    if len(os.fsencode(name + suffix)) > _MAX_NAME_BYTES:
        suffix = f"~{_hash(name)[:8]}{suffix}"
        while len(os.fsencode(name + suffix)) > _MAX_NAME_BYTES:
            name = name[:-1]
    return stem.parent / (name + suffix)


def _hash(name: str) -> str:
    return hashlib.sha256(os.fsencode(name)).hexdigest()


class TranscriptFolder:
    """No file in it is ever replaced. Several runs may share it."""

    def __init__(self, folder: Path) -> None:
        nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
        place = f"--out {folder}:" if nearest == folder else f"--out {folder}: {nearest}"
        if not nearest.is_dir():
            raise InputError(f"{place} is a file. Name a folder.")
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise InputError(f"{place} cannot be written to. Name another folder, or change its permissions.")
        self._folder = folder

    def is_done(self, name: Path, row: Utterance) -> bool:
        """Refuses a transcript that is known to be of other audio."""
        if not os.path.lexists(path := self._folder / name):
            return False
        if not path.is_file():
            raise InputError(f"{row.name}: its transcript would be {path}, which is no file. Give another --out.")
        if (record := self._read_record(name)) and not _describes(record, row):
            raise InputError(
                f"{row.name}: was not transcribed, since {path} is the transcript of other audio, from "
                f"{record['audio']}. Give another --out, or remove that transcript."
            )
        stderr.print(f"Warning: {path} exists, and is left as it is. Remove it to transcribe {row.name} again.")
        return True

    def write(self, name: Path, row: Utterance, text: str) -> None:
        record = {**_stamp(row), "sha256": _digest(row)}
        (self._folder / _RECORDS).mkdir(parents=True, exist_ok=True)
        with FileLock(self._folder / _RECORDS / "lock"):
            if self.is_done(name, row):  # by another run, in the meantime
                return
            with write_atomically(self._record_path(name)) as file:
                file.write(json.dumps(record).encode())
            with write_atomically(self._folder / name) as file:
                file.write(text.encode(errors="backslashreplace"))

    def _record_path(self, name: Path) -> Path:
        return self._folder / _RECORDS / _hash(name.as_posix())[:32]

    def _read_record(self, name: Path) -> dict[str, Any] | None:
        """A user's own file has none, nor has one from the first release."""
        with suppress(FileNotFoundError, ValueError):
            return json.loads(self._record_path(name).read_bytes())
        return None


def _describes(record: dict[str, Any], row: Utterance) -> bool:
    """The audio may have moved, or been replaced under its name."""
    stamp = _stamp(row)
    if stamp["part"] != record["part"]:
        return False
    return stamp.items() <= record.items() or _digest(row) == record["sha256"]


def _stamp(row: Utterance) -> dict[str, Any]:
    status = (path := Path(row.audio_filepath)).stat()
    part = None if row.whole_file else [row.offset, row.duration]
    return {"audio": str(path.resolve()), "version": [status.st_size, status.st_mtime_ns], "part": part}


def _digest(row: Utterance) -> str:
    with Path(row.audio_filepath).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
