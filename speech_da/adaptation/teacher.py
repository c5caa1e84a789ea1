"""Labels target audio once with another model, and keeps the labels as a manifest."""

import logging
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import jiwer

from speech_da import checkpoint
from speech_da.adaptation.inputs import clip_key
from speech_da.data.checks import Limits
from speech_da.decoding.beam_search import BeamSearch
from speech_da.decoding.english import english as english_model
from speech_da.errors import InputError
from speech_da.inference import Recognizer
from speech_da.manifest import Utterance, read_manifest, seconds, write_manifest
from speech_da.terminal import progress_bar
from speech_da.text import normalise
from speech_da.training.hardware import is_first_rank
from speech_da.training.pseudo_labels import CTCLabeller

log = logging.getLogger(__name__)

LABELS = "teacher-labels.jsonl"
_CLIPS_A_SAVE = 72
_MAX_CER = 0.65  # between the teacher's text and the student's: past it, they did not hear the same speech
_LOOP = re.compile(r"(?:^| )((?:\S+ ){1,8}?)\1{3,}")  # a word or phrase four times running

# From clips and the student's transcripts of them to the teacher's.
Teacher = Callable[[Sequence[Utterance], Sequence[str]], Sequence[str | None]]


def is_whisper(name: str) -> bool:
    """Refuses a name that is no model."""
    if not checkpoint.is_huggingface(name):
        checkpoint.kind_of(name)
        return False
    from speech_da.models import huggingface

    return huggingface.model_kind(name) == "whisper"


def with_teacher_labels(
    clips: Sequence[Utterance], name: str, student: Recognizer, limits: Limits, english: bool, folder: Path
) -> list[Utterance]:
    """The clips, marked as model-labelled. One whose label was dropped has no text.

    The first rank labels whatever the folder's manifest lacks, saving as it goes, and the others wait for it.
    """
    path = folder / LABELS
    known = _cached(path, name)
    while missing := [clip for clip in clips if clip_key(clip) not in known]:
        if is_first_rank():
            log.info("%s is labelling %.1f minutes of audio into %s.", name, seconds(missing) / 60, path)
            _label(missing, name, _open_teacher(name, student, english), student, limits, known, path)
        else:
            time.sleep(2)
        known = _cached(path, name)
    labelled = [replace(clip, text=known[clip_key(clip)].text, model_labelled=name) for clip in clips]
    kept = sum(clip.text is not None for clip in labelled)
    log.info("Kept %d of the teacher's %d labels; the rest were empty, repeated or unlike the audio.", kept, len(clips))
    return labelled


def trusted_label(clip: Utterance, text: str | None, guess: str, limits: Limits) -> str | None:
    """`text`, unless it is empty, loops, cannot be spelled or fitted, or is far from the student's `guess`."""
    plain = normalise(text or "")
    if not plain or _LOOP.search(f"{plain} ") or limits.vocabulary.unknown_characters([text or ""]):
        return None
    if limits.why_untrainable(replace(clip, text=text)) or jiwer.cer(plain, normalise(guess)) > _MAX_CER:
        return None
    return text


def _label(
    clips: Sequence[Utterance],
    name: str,
    teacher: Teacher,
    student: Recognizer,
    limits: Limits,
    known: dict[tuple, Utterance],
    path: Path,
) -> None:
    with progress_bar() as bar:
        task = bar.add_task("Labelling", total=len(clips))
        for first in range(0, len(clips), _CLIPS_A_SAVE):
            part = clips[first : first + _CLIPS_A_SAVE]
            guesses = student.transcripts(part)
            for clip, text, guess in zip(part, teacher(part, guesses), guesses, strict=True):
                key, label = clip_key(clip), trusted_label(clip, text, guess, limits)
                known[key] = replace(clip, audio_filepath=key[0], text=label, model_labelled=name)
            write_manifest(path, known.values())
            bar.advance(task, len(part))


def _cached(path: Path, name: str) -> dict[tuple, Utterance]:
    rows = read_manifest(path) if path.exists() else []
    if other := next((row for row in rows if row.model_labelled != name), None):
        raise InputError(f"{path} was labelled by {other.model_labelled}. Use that --teacher, or another --out.")
    return {clip_key(row): row for row in rows}


def _open_teacher(name: str, student: Recognizer, english: bool) -> Teacher:
    if is_whisper(name):
        from speech_da.adaptation.whisper import WhisperTeacher

        return WhisperTeacher(name, student.device, english)
    model = Recognizer.load(name, str(student.device))
    labeller = CTCLabeller(model.head, BeamSearch(model.head.vocabulary, english_model()) if english else None)

    def label(clips: Sequence[Utterance], guesses: Sequence[str]) -> list[str | None]:
        texts: dict[int, str | None] = {}
        for rows, _, encoded in model.encode(clips):
            texts.update(zip(rows, labeller.texts(encoded), strict=True))
        return [texts[row] for row in range(len(clips))]

    return label
