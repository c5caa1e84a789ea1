"""Labels target audio once with another model, and keeps the labels as a manifest."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import jiwer

from speech_da.adaptation.label_file import Labeller, labels_of
from speech_da.data.checks import Limits
from speech_da.decoding.beam_search import BeamSearch
from speech_da.decoding.english import english as english_model
from speech_da.inference import Recognizer
from speech_da.manifest import Utterance
from speech_da.models.whisper import is_whisper
from speech_da.text import normalise
from speech_da.text.style import restyled
from speech_da.training.pseudo_labels import CTCLabeller

log = logging.getLogger(__name__)

LABELS = "teacher-labels.jsonl"
_MAX_CER = 0.65  # between the teacher's text and the student's: past it, they did not hear the same speech
_LOOP = re.compile(r"(?:^| )((?:\S+ ){1,8}?)\1{3,}")  # a word or phrase four times running

# From clips and the student's transcripts of them to the teacher's.
Teacher = Callable[[Sequence[Utterance], Sequence[str]], Sequence[str | None]]


def with_teacher_labels(
    clips: Sequence[Utterance], name: str, student: Recognizer, limits: Limits, english: bool, folder: Path
) -> list[Utterance]:
    """The clips, marked as model-labelled. One whose label was dropped has no text."""

    def open_model() -> Labeller:
        teacher = _open_teacher(name, student, english)

        def label(part: Sequence[Utterance]) -> list[str | None]:
            guesses = student.transcripts(part)
            texts = teacher(part, guesses)
            if limits.vocabulary.has_style:
                texts = [text and restyled(text, guess) for text, guess in zip(texts, guesses, strict=True)]
            return [trusted_label(*row, limits) for row in zip(part, texts, guesses, strict=True)]

        return label

    texts = labels_of(clips, name, folder / LABELS, open_model)
    labelled = [replace(clip, text=text, model_labelled=name) for clip, text in zip(clips, texts, strict=True)]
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
