"""The folder of `transcribe --out`: a name for each transcript, and a record of what it came from."""

import hashlib
import json
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from speech_da.cli.transcript_maker import file_digest
from speech_da.data_prep.written import RECORDS, Passage, remember
from speech_da.errors import InputError
from speech_da.files import write_atomically
from speech_da.manifest import Utterance
from speech_da.terminal import stderr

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
    """Only a model's own, unedited transcript of the same audio is ever replaced. Several runs may share it.

    `maker` gives what decides a transcript besides its row. It is asked only when needed, since it reads the weights.
    """

    def __init__(self, folder: Path, model: str, maker: Callable[[], Sequence[object]]) -> None:
        nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
        place = f"--out {folder}:" if nearest == folder else f"--out {folder}: {nearest}"
        if not nearest.is_dir():
            raise InputError(f"{place} is a file. Name a folder.")
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise InputError(f"{place} cannot be written to. Name another folder, or change its permissions.")
        self._folder, self._model, self._maker = folder, model, maker

    def is_done(self, name: Path, row: Utterance) -> bool:
        """Refuses a transcript that is not the one asked for, unless it can be written again without loss."""
        if not os.path.lexists(path := self._folder / name):
            return False
        if not path.is_file():
            raise InputError(f"{row.name}: its transcript would be {path}, which is no file. Give another --out.")
        record = self._read_record(name)
        refusal, remedy = f"{row.name}: was not transcribed, since {path}", "Give another --out, or move it away."
        if record and not _describes(record, row):
            raise InputError(f"{refusal} is the transcript of other audio, from {record['audio']}. {remedy}")
        is_typed = not record and path.parent.samefile(Path(row.audio_filepath).parent)
        if not is_typed and "maker" not in record:
            raise InputError(f"{refusal} exists, and nothing records which model wrote it. {remedy}")
        if not is_typed and record["maker"] != self._maker_of(row):
            if record["transcript"] == file_digest(path):
                return False
            raise InputError(f"{refusal} was made by another model or other options, and then edited. {remedy}")
        stderr.print(f"Warning: {path} exists, and is left as it is. Remove it to transcribe {row.name} again.")
        return True

    def write(self, name: Path, row: Utterance, text: str | bytes, passages: Iterable[Passage]) -> None:
        path, content = self._folder / name, text.encode(errors="backslashreplace") if isinstance(text, str) else text
        record = {**_stamp(row), "sha256": file_digest(Path(row.audio_filepath)), "maker": self._maker_of(row)}
        record["transcript"] = hashlib.sha256(content).hexdigest()
        (self._folder / RECORDS).mkdir(parents=True, exist_ok=True)
        with FileLock(self._folder / RECORDS / "lock"):
            if self.is_done(name, row):  # by another run, in the meantime
                return
            if path.exists():  # it goes first: beside the new record, it would pass for an edited one
                stderr.print(f"Replacing {path}, which another model or other options made.")
                path.unlink()
            with write_atomically(self._record_path(name)) as file:
                file.write(json.dumps(record).encode())
            with write_atomically(path) as file:
                file.write(content)
            remember(self._model, row, passages, path)

    def _maker_of(self, row: Utterance) -> list[object]:
        """A manifest's row may choose adapters, and cut its file short."""
        return [*self._maker(), row.accent, row.speaker, row.duration]

    def _record_path(self, name: Path) -> Path:
        return self._folder / RECORDS / _hash(name.as_posix())[:32]

    def _read_record(self, name: Path) -> dict[str, Any]:
        """A user's own file has none, nor has one from the first release."""
        with suppress(FileNotFoundError, ValueError):
            return json.loads(self._record_path(name).read_bytes())
        return {}


def _describes(record: dict[str, Any], row: Utterance) -> bool:
    """The audio may have moved, or been replaced under its name."""
    stamp = _stamp(row)
    if stamp["part"] != record["part"]:
        return False
    return stamp.items() <= record.items() or file_digest(Path(row.audio_filepath)) == record["sha256"]


def _stamp(row: Utterance) -> dict[str, Any]:
    status = (path := Path(row.audio_filepath)).stat()
    part = None if row.whole_file else [row.offset, row.duration]
    version = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    return {"audio": str(path.resolve()), "version": version, "part": part}


def remember_printed(model: str, row: Utterance | None, passages: Iterable[Passage]) -> None:
    """Standard output is often a file beside the audio."""
    if not sys.stdout.isatty():
        remember(model, row, passages, 1)
