"""The folder that `review` writes: the queue, and what people decided on the page or in a sheet.

`labelled.jsonl` alone says which clips are checked, so a correction typed into it stands. `history.jsonl` lists every
decision. It says which other clips were skipped or are unusable, and what has been taken from each sheet already.
"""

import json
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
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
from speech_da.data_prep.formats.review_sheet import Decision, clip_file, read_sheet, sheets_in
from speech_da.errors import InputError, bullet_list
from speech_da.files import read_lines, write_atomically
from speech_da.manifest import Utterance, parse_row, read_manifest, require_transcripts, write_manifest

log = logging.getLogger(__name__)

QUEUE, LABELLED, HISTORY = "queue.jsonl", "labelled.jsonl", "history.jsonl"
SET_ASIDE, SAME_SPEAKER, WORDS = "set_aside", "same_speaker", "timed_words"  # keys of `Utterance.extra`
PAGE = "page"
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
        self.queue, self.checked = _by_id(read_manifest(folder / QUEUE)), _by_id(_read_checked(folder / LABELLED))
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
                if len(rows) != len(before) or any(row is not before.get(clip) for clip, row in rows.items()):
                    write_rows(folder / name, rows)
            if len(review._history) > decisions:
                with write_atomically(folder / HISTORY) as file:
                    file.writelines(_line(entry) for entry in review._history)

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

    def take_sheets(self) -> int:
        """Takes and counts the rows that have changed since they were last taken: a stale sheet undoes nothing."""
        taken = [(e["clip"], e["from"], Decision(e["status"], e["text"])) for e in self._history if e["from"] != PAGE]
        last_taken = {(clip, name): decision for clip, name, decision in taken}
        ever_taken = {(clip, decision) for clip, _, decision in taken}
        count, replaced = 0, []
        for path in sheets_in(self.folder):
            for clip, (origin, decision) in read_sheet(path, self.queue).items():
                before, last = self.decision(clip), last_taken.get((clip, path.name))
                # A sheet under a new name is often a copy of an old one.
                is_stale = decision == last if last else (clip, decision) in ever_taken
                if is_stale and before != _OPEN:
                    continue
                if before.status == "checked" and before not in (decision, last):
                    replaced.append(f"{origin} replaces {before.text!r}")
                self.decide(clip, decision, path.name)
                count += decision != before
        if replaced:
            log.warning("These rows differ from a text that was checked elsewhere:%s", bullet_list(replaced))
        return count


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
        absolute = {clip: replace(u, audio_filepath=os.path.abspath(u.audio_filepath)) for clip, u in rows.items()}  # noqa: PTH100
        write_manifest(path, (with_extra(row, **{REVIEW_ID: clip}) for clip, row in absolute.items()))
    else:  # a manifest must have rows
        path.unlink(missing_ok=True)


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


def _line(entry: dict[str, Any]) -> bytes:
    return f"{json.dumps(entry, ensure_ascii=False)}\n".encode(errors="replace")
