"""Remembers what `transcribe` wrote, so that a model's text never passes for a person's.

SubRip and plain text have no room for a mark. So digests are kept beside the files, and in the user's own folder for
files that are moved away from there. Neither holds a word.
"""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from speech_da.errors import InputError
from speech_da.manifest import Utterance

RECORDS = ".speech-da"
_LEDGER = "written.jsonl"
_NUDGE_SECONDS = 1.0  # a cue that was only moved so far still has the model's words
_UNLIKELY_WORDS = 20  # a person may well type a shorter text just as the model wrote it

Passage = tuple[str, float | None, float | None]  # a cue's text, start and end, or a whole file's text


class _Entry(NamedTuple):
    model: str
    sound: str | None
    modified: float  # the transcript's file, when it was written
    start: float | None
    end: float | None


def remember(model: str, row: Utterance | None, passages: Iterable[Passage], written: Path | int) -> None:
    """`written` is the transcript's path or descriptor. Audio from a pipe has no `row`."""
    from speech_da.audio.identity import sound_id

    digests = [(_digest(text), start, end) for text, start, end in passages]
    for folder in (_own_folder(), *([written.parent / RECORDS] if isinstance(written, Path) else [])):
        with suppress(OSError, InputError):  # a read-only home must not cost a transcript
            line = json.dumps([model, row and sound_id(row), os.stat(written).st_mtime, digests])  # noqa: PTH116
            folder.mkdir(parents=True, exist_ok=True)
            with (folder / _LEDGER).open("ab", buffering=0) as file:  # one write, so that runs may share it
                file.write(f"{line}\n".encode())


class Written:
    def __init__(self) -> None:
        self._ledgers: dict[Path, dict[str, list[_Entry]]] = {}

    def model_of(self, transcript: Path, audio: Path, passage: Passage) -> str | None:
        """The model that wrote this passage of `transcript`, unless a person did or has changed it."""
        from speech_da.audio.identity import sound_id

        text, start, end = passage
        for folder in (transcript.parent / RECORDS, own := _own_folder()):
            for entry in reversed(self._ledger(folder).get(_digest(text), ())):
                if start is not None and end is not None and (round(start, 3), round(end, 3)) == entry[3:]:
                    return entry.model
                age = transcript.stat().st_mtime - entry.modified
                is_that_file = folder != own or abs(age) < 1e-3 or (age > 0 and len(text.split()) >= _UNLIKELY_WORDS)
                is_near = abs((start or 0) - (entry.start or 0)) <= _NUDGE_SECONDS
                if is_that_file and is_near and entry.sound == sound_id(Utterance(str(audio), 0.0)):
                    return entry.model
        return None

    def _ledger(self, folder: Path) -> dict[str, list[_Entry]]:
        if folder not in self._ledgers:
            entries = self._ledgers[folder] = defaultdict(list)
            with suppress(OSError), (folder / _LEDGER).open("rb") as file:
                for line in file:
                    with suppress(ValueError, TypeError):  # a line that a full disk cut short
                        model, sound, modified, passages = json.loads(line)
                        for digest, start, end in passages:
                            entries[digest].append(_Entry(model, sound, modified, start, end))
        return self._ledgers[folder]


def _own_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"), "speech-da")  # noqa: PTH111


def _digest(text: str) -> str:
    return hashlib.sha256(" ".join(text.split()).encode(errors="replace")).hexdigest()[:16]
