"""The folder that `review` writes: the queue, and what people decided on the page or in a sheet.

`labelled.jsonl` alone says which clips are checked, so a correction typed into it stands. `history.jsonl` lists every
decision. It says which other clips were skipped or are unusable, and what has been taken from each sheet already.
"""

import json
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from speech_da.data_prep.formats import review_audio
from speech_da.data_prep.formats.review_audio import (
    REVIEW_ID,
    found,
    known_by_sound,
    recorded_at,
    stored_sound,
    with_extra,
)
from speech_da.data_prep.formats.review_sheet import Decision, Row, clip_file, read_returned
from speech_da.errors import InputError, bullet_list
from speech_da.files import read_lines, write_atomically
from speech_da.manifest import Utterance, format_row, parse_row, read_manifest, require_transcripts, write_manifest

log = logging.getLogger(__name__)

QUEUE, LABELLED, HISTORY = "queue.jsonl", "labelled.jsonl", "history.jsonl"
SET_ASIDE, SAME_SPEAKER, WORDS = "set_aside", "same_speaker", "timed_words"  # keys of `Utterance.extra`
PAGE, _REPLACED = "page", " (replaced)"  # where a decision is from; the latter follows the name of a sheet
_OPEN = Decision("open")
_FIND_AUDIO = "Repeat `speech-da review` with the audio's new place, and it finds them."


class Reviewed(NamedTuple):
    train: list[Utterance]  # checked, and not set aside
    dev: list[Utterance]  # checked, and set aside
    set_aside: list[Utterance]  # all such rows of the queue, checked or not, with the model's text


def is_review(path: str | os.PathLike[str]) -> bool:
    return os.path.isfile(Path(path, QUEUE))  # noqa: PTH113 (Path's own test raises on a name that is too long)


def read_review(folder: str | os.PathLike[str]) -> Reviewed:
    """With what the folder's sheets say. Nothing is written, so every rank may call it."""
    review = Review(Path(folder))
    review.take_sheets()
    if not review.checked:
        raise InputError(
            f"{folder}: no clip has been checked yet. Run `speech-da review` again and accept or correct some, "
            "or save the filled-in sheet in that folder."
        )
    if lost := [row for clip, row in review.checked.items() if not review.recording(clip)]:
        log.warning(
            "%s: the recordings of %d checked clips, such as %s, have moved or changed. %s",
            *(folder, len(lost), lost[0].audio_filepath, _FIND_AUDIO),
        )
    reviewed = Reviewed([], [], list(filter(is_set_aside, review.rows())))
    for clip, row in review.checked.items():
        is_dev = is_set_aside(row) or is_set_aside(review.queue.get(clip, row))
        # Format 1 stored no sound by which to keep a clip file's recording out of `--target`, so it cannot stand in.
        heard = review.audible(clip) if stored_sound(review.queue.get(clip, row)) else review.recording(clip)
        (reviewed.dev if is_dev else reviewed.train).append(heard or known_by_sound(row, review.folder))
    return reviewed


def is_set_aside(row: Utterance) -> bool:
    return bool(row.extra and row.extra.get(SET_ASIDE))


class Review:
    """The folder as it is now, by `review_id`. Decisions reach the disk only within `changing`."""

    def __init__(self, folder: Path) -> None:
        if not is_review(folder):
            raise InputError(f"{folder}: holds no {QUEUE}. Give a folder that `speech-da review` wrote.")
        self.folder = folder
        status = (folder / QUEUE).stat()
        self.queue = dict(_read_queue(folder / QUEUE, (status.st_ino, status.st_size, status.st_mtime_ns)))
        self.checked = _by_id(_read_checked(folder / LABELLED))
        self.on_sheets = set[str]()  # as `take_sheets` finds them
        self._history = list(_read_history(folder / HISTORY))
        self._latest = {entry["clip"]: entry for entry in self._history}

    @classmethod
    @contextmanager
    def changing(cls, folder: Path) -> Iterator["Review"]:
        """One writer at a time, whichever tab or process it serves."""
        with FileLock(folder / ".lock"):
            review = cls(folder)
            queue, checked, decisions = dict(review.queue), dict(review.checked), len(review._history)
            yield review
            # In this order: what the history holds is not taken from a sheet a second time.
            for name, rows, before in ((QUEUE, review.queue, queue), (LABELLED, review.checked, checked)):
                added = {clip: row for clip, row in rows.items() if clip not in before}
                is_edited = any(row is not rows.get(clip) for clip, row in before.items())
                if is_edited or not _append(folder / name, map(format_row, _stored(added))):
                    write_rows(folder / name, rows)
            if not _append(folder / HISTORY, map(_line, review._history[decisions:])):
                with write_atomically(folder / HISTORY) as file:
                    file.write("".join(map(_line, review._history)).encode(errors="replace"))

    def rows(self) -> list[Utterance]:
        """The queue, for `Speech`."""
        return [known_by_sound(row, self.folder) for row in self.queue.values()]

    def recording(self, clip: str) -> Utterance | None:
        """Its checked row or else its queued one, if the recording is at hand. A path may be mended in either."""
        rows = [each[clip] for each in (self.checked, self.queue) if clip in each]
        here = next(filter(None, (found(row, self.folder) for row in rows)), None)
        return here and replace(rows[0], audio_filepath=here.audio_filepath)

    def audible(self, clip: str) -> Utterance | None:
        """From its recording, or else from the file that was cut for a sheet."""
        if (row := self.recording(clip)) or clip not in self.queue or not (path := self.clip_file(clip)).exists():
            return row
        return review_audio.from_clip_file(known_by_sound(self.checked.get(clip, self.queue[clip]), self.folder), path)

    def to_play(self, clip: str) -> Utterance:
        if not (row := self.audible(clip)):
            raise InputError(
                f"Recordings such as {self.queue[clip].audio_filepath} have moved or changed. {_FIND_AUDIO}"
            )
        return row

    def clip_file(self, clip: str) -> Path:
        return self.folder / clip_file(list(self.queue).index(clip) + 1, clip)

    def move(self, clip: str, path: str) -> None:
        for rows in (self.queue, self.checked):
            if row := rows.get(clip):
                moved = recorded_at(path, row, self.folder)
                rows[clip] = row if (moved, moved.extra) == (row, row.extra) else moved

    def decision(self, clip: str) -> Decision:
        if clip in self.checked:
            return Decision("checked", self.checked[clip].text)
        latest = self._latest.get(clip)
        return Decision(latest["status"]) if latest and latest["status"] in ("skipped", "unusable") else _OPEN

    def decide(self, clip: str, decision: Decision, source: str = PAGE) -> None:
        row, before = self.queue[clip], self.checked.get(clip)
        if decision.status == "checked":
            extra = {key: value for key, value in (row.extra or {}).items() if key != WORDS}
            self.checked[clip] = replace(before or replace(row, extra=extra), text=decision.text, model_labelled=None)
        else:
            self.checked.pop(clip, None)
        entry = {"clip": clip, **decision._asdict(), "from": source, "at": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"}
        self._latest[clip] = entry | ({"replaces": before.text} if before and before.text != decision.text else {})
        self._history.append(self._latest[clip])

    def withdrawn_text(self, clip: str) -> str | None:
        """The checked text that the clip had until it was marked as unusable."""
        return self._latest[clip].get("replaces") if self.decision(clip).status == "unusable" else None

    def take_sheets(self) -> int:
        """Takes and counts the rows that have changed since they were last taken: a stale sheet undoes nothing."""
        sheets = read_returned(self.folder, self.queue)
        self.on_sheets = {clip for rows in sheets.values() for clip in rows}
        last_word = {clip: name for name, rows in sheets.items() for clip, row in rows.items() if row.decision}
        last_taken = {(entry["clip"], entry["from"]): _decision_in(entry) for entry in self._history}
        ever_taken = {(entry["clip"], _decision_in(entry)) for entry in self._history if entry["from"] != PAGE}
        count, undone = 0, []
        for name, rows in sheets.items():
            self._notice_replacement(name, rows, lambda clip: last_taken.get((clip, PAGE), _OPEN))
            for clip, (origin, decision, text) in rows.items():
                before, last = self.decision(clip), last_taken.get((clip, name))
                if decision is None or decision == _OPEN:
                    source = self._source(clip)
                    refuses = last_word.get(clip) == name and source != PAGE
                    if source != name and not (refuses and (source == name + _REPLACED or before.text in (None, text))):
                        continue
                    decision = last_taken.get((clip, PAGE), _OPEN)
                    if decision == before:
                        continue
                    undone.append(f"{origin} takes back {before.text or before.status!r}")
                elif decision == last if last else (clip, decision) in ever_taken:  # a new name is often a copy's
                    continue
                elif before.status in ("checked", "unusable") and before not in (decision, last):
                    undone.append(f"{origin} replaces {before.text or before.status!r}")
                self.decide(clip, decision, name)
                count += decision != before
        if undone:
            log.warning("These rows change earlier decisions, which %s keeps:%s", HISTORY, bullet_list(undone))
        return count

    def _source(self, clip: str) -> str:
        """The sheet that the clip's decision is from. Typing into `labelled.jsonl` counts as the page."""
        latest = self._latest.get(clip)
        return latest["from"] if latest and _decision_in(latest) == self.decision(clip) else PAGE

    def _notice_replacement(self, name: str, rows: Mapping[str, Row], on_page: Callable[[str], Decision]) -> None:
        """A file with none of the work that was taken from it is a second person's copy, and takes nothing back."""
        taken = [clip for clip in rows if self._source(clip) == name and self.decision(clip) != on_page(clip)]
        if len(taken) > 1 and not any(rows[clip].decision for clip in taken):
            log.warning(
                "%s: lacks all %d rows that were taken from it. They stay. To take one back, type no under checked.",
                *(self.folder / name, len(taken)),
            )
            for clip in taken:
                self.decide(clip, self.decision(clip), name + _REPLACED)


def _decision_in(entry: Mapping[str, Any]) -> Decision:
    return Decision(entry["status"], entry["text"])


@lru_cache(maxsize=1)
def _read_queue(path: Path, version: object) -> Mapping[str, Utterance]:
    return _by_id(read_manifest(path))


def _read_checked(path: Path) -> list[Utterance]:
    if not path.exists() or all(line.isspace() for _, line in read_lines(path)):
        return []
    require_transcripts(rows := read_manifest(path), "a checked clip")
    return rows


def _by_id(rows: Sequence[Utterance]) -> dict[str, Utterance]:
    """A row that a person has split in two has its id twice, and both halves stay."""
    by_id = dict[str, Utterance]()
    for row in rows:
        by_id[review_audio.path_id(row) if (clip := review_audio.review_id(row)) in by_id else clip] = row
    return by_id


def write_rows(path: Path, rows: Mapping[str, Utterance]) -> None:
    if rows:
        write_manifest(path, _stored(rows))
    else:  # a manifest must have rows
        path.unlink(missing_ok=True)


def _stored(rows: Mapping[str, Utterance]) -> Iterator[Utterance]:
    for clip, row in rows.items():
        yield with_extra(replace(row, audio_filepath=os.path.abspath(row.audio_filepath)), **{REVIEW_ID: clip})  # noqa: PTH100


def _append(path: Path, lines: Iterable[str]) -> bool:
    """All of the lines or none. False if the file is not there, or does not end as we leave it."""
    if not (added := "".join(lines).encode(errors="replace")):
        return True
    if not path.exists():
        return False
    with path.open("r+b", buffering=0) as file:
        file.seek(max(0, (size := path.stat().st_size) - 2))
        if file.read() != b"}\n":
            return False
        if file.write(added) < len(added):  # a full disk, which writing it whole will name
            file.truncate(size)
            return False
        os.fsync(file.fileno())
    return True


def _read_history(path: Path) -> Iterator[dict[str, Any]]:
    for number, line in read_lines(path) if path.exists() else ():
        if line.isspace():
            continue
        try:
            entry = parse_row(line)
        except InputError:
            entry = {}
        if not ("text" in entry and all(isinstance(entry.get(key), str) for key in ("clip", "status", "from"))):
            raise InputError(f"{path}:{number}: is not a decision that `review` wrote. Remove the line.")
        yield entry


def _line(entry: dict[str, Any]) -> str:
    return json.dumps(entry, ensure_ascii=False) + "\n"
