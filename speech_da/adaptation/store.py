"""A run's one store of labels: a manifest that only grows, and whose rows say who made each."""

import hashlib
import logging
import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from speech_da.about import About
from speech_da.audio.identity import clip_id, portable
from speech_da.config import Recipe
from speech_da.errors import InputError
from speech_da.manifest import Utterance, format_row, read_manifest, seconds
from speech_da.terminal import progress_bar
from speech_da.training.distributed import from_first_rank, rank_count, shared_out
from speech_da.training.hardware import is_first_rank

log = logging.getLogger(__name__)

LABELS = "labels.jsonl"
PERSON = "a person"
_CLIPS_A_SAVE = 72  # on each rank


class Label(NamedTuple):
    """`text` is None if its maker did not trust it. `doubt` is `doubt_of` the maker's output, where it has one."""

    text: str | None
    doubt: float | None = None


Labeller = Callable[[Sequence[Utterance]], Sequence[Label]]


class LabelStore:
    """Every rank holds all of it, and the first alone touches the file. A maker's later label replaces its earlier.

    Labels that were made from another start, or decoded otherwise, stay in the file and are not used.
    """

    def __init__(self, folder: Path, about: About, recipe: Recipe) -> None:
        guides = about.start_digest, about.lm_digest, about.hot_words_digest, recipe.objectives.self_training
        self.folder, self._setting = folder, hashlib.sha256(repr(guides).encode()).hexdigest()[:8]
        self._path = folder / LABELS
        self._known = from_first_rank(self._read)

    def add(self, maker: str, clips: Iterable[Utterance], labels: Iterable[Label]) -> None:
        lines = []
        for clip, label in zip(clips, labels, strict=True):
            if self._known.get(key := (maker, clip_id(clip))) != label:
                self._known[key] = label
                row = replace(clip, text=label.text, model_labelled=None if maker == PERSON else maker)
                lines.append(format_row(portable(row, by=maker, doubt=label.doubt, setting=self._setting)))
        if lines and is_first_rank():
            with self._path.open("ab") as file:
                file.write("".join(lines).encode())
                file.flush()
                os.fsync(file.fileno())

    def has_all(self, maker: str, clips: Iterable[Utterance]) -> bool:
        return all((maker, clip_id(clip)) in self._known for clip in clips)

    def labels(self, maker: str, clips: Sequence[Utterance], open_model: Callable[[], Labeller]) -> list[Label]:
        """The ranks share whatever is missing, and it is saved as they go."""
        if missing := [clip for clip in clips if (maker, clip_id(clip)) not in self._known]:
            log.info("Labelling %.1f minutes of audio with %s.", seconds(missing) / 60, maker)
            labeller, at_once = open_model(), _CLIPS_A_SAVE * rank_count()
            missing.sort(key=lambda clip: clip.duration)  # so that batches hold little padding
            with progress_bar() as bar:
                task = bar.add_task("Labelling", total=len(missing), visible=is_first_rank())
                for first in range(0, len(missing), at_once):
                    part = missing[first : first + at_once]
                    self.add(maker, part, shared_out(part, labeller))
                    bar.advance(task, len(part))
        return [self._known[maker, clip_id(clip)] for clip in clips]

    def _read(self) -> dict[tuple[str, str], Label]:
        whole = self._path.read_bytes().rfind(b"\n") + 1 if self._path.exists() else 0
        if self._path.exists():
            os.truncate(self._path, whole)  # a killed run may have left part of a line
        rows = [(row, row.extra or {}) for row in read_manifest(self._path)] if whole else []
        known = {}
        for row, extra in rows:
            with suppress(InputError):  # an earlier release's row, whose audio is gone
                if extra.get("setting", self._setting) == self._setting:
                    known[extra.get("by", ""), clip_id(row)] = Label(row.text, extra.get("doubt"))
        return known


def model_at(step: int) -> str:
    """The maker's name for the run's own model."""
    return f"the model at step {step}" if step else "the starting model"
