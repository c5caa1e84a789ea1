"""A model's labels for some clips, kept in the run's folder as a manifest, so that they are made only once."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from speech_da.errors import InputError
from speech_da.manifest import Utterance, clip_id, read_manifest, seconds, write_manifest
from speech_da.terminal import progress_bar
from speech_da.training.hardware import is_first_rank

log = logging.getLogger(__name__)

_CLIPS_A_SAVE = 72

Labeller = Callable[[Sequence[Utterance]], Sequence[str | None]]


def labels_of(
    clips: Sequence[Utterance], name: str, path: Path, open_model: Callable[[], Labeller]
) -> list[str | None]:
    """The first rank labels whatever the file lacks, saving as it goes, and the others wait for it."""
    known = _cached(path, name)
    while missing := [clip for clip in clips if clip_id(clip) not in known]:
        if is_first_rank():
            log.info("%s is labelling %.1f minutes of audio into %s.", name, seconds(missing) / 60, path)
            _label(missing, name, open_model(), known, path)
        else:
            time.sleep(2)
        known = _cached(path, name)
    return [known[clip_id(clip)].text for clip in clips]


def _label(clips: Sequence[Utterance], name: str, labeller: Labeller, known: dict[str, Utterance], path: Path) -> None:
    with progress_bar() as bar:
        task = bar.add_task("Labelling", total=len(clips))
        for first in range(0, len(clips), _CLIPS_A_SAVE):
            part = clips[first : first + _CLIPS_A_SAVE]
            for clip, text in zip(part, labeller(part), strict=True):
                known[clip_id(clip)] = replace(
                    clip, audio_filepath=str(Path(clip.audio_filepath).absolute()), text=text, model_labelled=name
                )
            write_manifest(path, known.values())
            bar.advance(task, len(part))


def _cached(path: Path, name: str) -> dict[str, Utterance]:
    rows = read_manifest(path) if path.exists() else []
    if other := next((row for row in rows if row.model_labelled != name), None):
        raise InputError(f"{path} was labelled by {other.model_labelled}. Use that --teacher, or another --out.")
    return {clip_id(row): row for row in rows}
