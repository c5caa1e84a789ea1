"""The folder of `align --out`. Only what an earlier `align` wrote there, and nobody has edited, is ever replaced."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from speech_da.alignment.aligned import Aligned
from speech_da.alignment.reading import LEFT_OUT, MANIFEST
from speech_da.audio.clips import audio_seconds
from speech_da.data_prep.written import RECORDS
from speech_da.errors import InputError, raise_problems
from speech_da.files import write_atomically
from speech_da.manifest import Utterance, format_row, labelled_by
from speech_da.text.cues import PAUSE_SECONDS
from speech_da.text.scripts import is_unspaced
from speech_da.text.subtitles import as_srt
from speech_da.text.transcript import Word


class AlignedFolder:
    """Make it before the work starts: it refuses what could not be written at the end."""

    def __init__(self, folder: Path, rows: Sequence[Utterance], source: Path) -> None:
        nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
        if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
            raise InputError(f"--out {folder}: {nearest} is no folder that can be written to. Name another.")
        self.manifest, self.left_out = folder / MANIFEST, folder / LEFT_OUT
        if self.manifest.exists() and self.manifest.samefile(source):
            raise InputError(f"--out {folder}: {self.manifest} is also the input. Give another --out.")
        self._folder, self._record = folder, folder / RECORDS / "aligned.json"
        paths = {row.audio_filepath: Path(os.path.abspath(row.audio_filepath)) for row in rows}  # noqa: PTH100
        root = os.path.commonpath([path.parent for path in paths.values()])
        self._names = {recording: path.relative_to(root) for recording, path in paths.items()}
        stems = Counter(str(name.with_suffix("")).casefold() for name in self._names.values())
        self._subtitles = {
            recording: folder / f"{stem if stems[(stem := str(name.with_suffix(''))).casefold()] == 1 else name}.srt"
            for recording, name in self._names.items()
        }
        self._require_replaceable()

    def name_of(self, recording: str) -> str:
        return str(self._names[recording])

    def write(self, results: Mapping[str, Sequence[Aligned]]) -> None:
        """From the results of each recording's rows."""
        texts = {self._subtitles[recording]: _subtitles(recording, parts) for recording, parts in results.items()}
        texts[self.left_out] = "".join(
            line for each in results for line in _passages(self.name_of(each), results[each])
        )
        texts[self.manifest] = "".join(
            self._row(clip) for parts in results.values() for part in parts for clip in part.clips
        )
        contents = {path: text.encode(errors="backslashreplace") for path, text in texts.items()}
        self._require_replaceable()
        with write_atomically(self._record) as file:  # first, or a crash would leave files that pass for a user's
            file.write(json.dumps(sorted({*self._written(), *map(_digest, contents.values())})).encode())
        for path, content in contents.items():
            with write_atomically(path) as file:
                file.write(content)

    def _row(self, clip: Utterance) -> str:
        """Its path is relative, so that the audio and this folder can move together."""
        audio = Path(clip.audio_filepath)
        path = os.path.relpath(audio.parent.resolve() / audio.name, self._folder.resolve())
        mark = labelled_by(clip.model_labelled, clip.text or "") if clip.model_labelled else {}
        return format_row(replace(clip, audio_filepath=path, extra={**(clip.extra or {}), **mark}))

    def _require_replaceable(self) -> None:
        written = self._written()
        raise_problems(
            [
                f"{path}: exists, and is not as `align` wrote it. Give another --out, or move it away."
                for path in (self.manifest, self.left_out, *self._subtitles.values())
                if os.path.lexists(path) and not (path.is_file() and _digest(path.read_bytes()) in written)
            ]
        )

    def _written(self) -> set[str]:
        with suppress(FileNotFoundError, ValueError):
            return set(json.loads(self._record.read_bytes()))
        return set()


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _subtitles(recording: str, parts: Sequence[Aligned]) -> str:
    """In a script without spaces each character is a word, so those of a phrase are joined again."""
    words: list[Word] = []
    for text, start, end, who in sorted((word for part in parts for word in part.words), key=lambda word: word.start):
        if words and is_unspaced(words[-1].text[-1] + text[0]) and start - words[-1].end < PAUSE_SECONDS / 2:
            words[-1] = replace(words[-1], text=words[-1].text + text, end=end)
        else:
            words.append(Word(text, start, end, 1.0, speaker=who and who.removeprefix(f"{Path(recording).stem}/")))
    return as_srt(words, within=(0, audio_seconds(recording)))


def _passages(name: str, parts: Sequence[Aligned]) -> Iterator[str]:
    for passage in (passage for part in parts for passage in part.left_out):
        start, end = (timedelta(seconds=round(time)) for time in (passage.start, passage.end))
        yield f"{name}, {start} to {end}: {passage.cause}\n  typed: {passage.typed}\n  heard: {passage.heard}\n\n"
