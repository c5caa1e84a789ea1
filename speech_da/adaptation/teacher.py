"""Labels target audio once with other models, and keeps the labels as a manifest."""

import logging
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import jiwer
from rapidfuzz.distance import Levenshtein

from speech_da.adaptation.store import Label, Labeller, LabelStore
from speech_da.audio.identity import clip_id, portable
from speech_da.data.checks import Limits
from speech_da.decoding.beam_search import BeamSearch
from speech_da.decoding.english import english as english_model
from speech_da.inference import Recognizer
from speech_da.manifest import Utterance, write_manifest
from speech_da.models.whisper import is_whisper
from speech_da.text import normalise
from speech_da.text.style import restyled
from speech_da.training.hardware import is_first_rank
from speech_da.training.pseudo_labels import CTCLabeller

log = logging.getLogger(__name__)

TAUGHT = "teacher-labels.jsonl"
_MAX_CER = 0.65  # between the teacher's text and the student's: past it, they did not hear the same speech
_LOOP = re.compile(r"(?:^| )((?:\S+ ){1,8}?)\1{3,}")  # a word or phrase four times running

# From clips and the student's transcripts of them to the teacher's.
Teacher = Callable[[Sequence[Utterance], Sequence[str]], Sequence[str | None]]


def with_teacher_labels(
    clips: Sequence[Utterance],
    guesses: Sequence[str],
    names: Sequence[str],
    student: Recognizer,
    limits: Limits,
    english: Callable[[str], bool],
    store: LabelStore,
    fast: bool | None = None,
) -> list[Utterance]:
    """The clips, marked as model-labelled. One whose labels were all dropped has no text.

    `guesses` are the student's transcripts. `english` tells whether a teacher should be held to English.
    """
    guess_of = dict(zip(map(clip_id, clips), guesses, strict=True))

    def open_model(name: str) -> Labeller:
        teacher = _open_teacher(name, student, english(name), fast)

        def label(part: Sequence[Utterance]) -> list[Label]:
            own = [guess_of[clip_id(clip)] for clip in part]
            texts = teacher(part, own)
            if limits.vocabulary.has_style:
                digits = limits.vocabulary.writes_digits
                texts = [text and restyled(text, guess, digits) for text, guess in zip(texts, own, strict=True)]
            return [Label(trusted_label(*row, limits)) for row in zip(part, texts, own, strict=True)]

        return label

    by_teacher = [store.labels(name, clips, partial(open_model, name)) for name in names]
    labelled = []
    for clip, guess, *labels in zip(clips, guesses, *by_teacher, strict=True):
        best = most_agreed([label.text for label in labels], guess)
        labelled.append(replace(clip, text=labels[best].text, model_labelled=names[best]))
    if is_first_rank():
        write_manifest(store.folder / TAUGHT, map(portable, labelled))
    kept = sum(clip.text is not None for clip in labelled)
    log.info(
        "Kept a teacher's label for %d of %d clips; the rest were empty, repeated or unlike the audio.",
        kept,
        len(clips),
    )
    return labelled


def most_agreed(texts: Sequence[str | None], guess: str) -> int:
    """Which text is nearest to all the others and to the student's `guess`. The first wins a tie."""
    voters = [normalise(text) for text in (*texts, guess) if text is not None]
    edits = [
        math.inf if text is None else sum(Levenshtein.distance(normalise(text), other) for other in voters)
        for text in texts
    ]
    return edits.index(min(edits))


def trusted_label(clip: Utterance, text: str | None, guess: str, limits: Limits) -> str | None:
    """`text`, unless it is empty, loops, cannot be spelled or fitted, or is far from the student's `guess`."""
    plain = normalise(text or "")
    if not plain or _LOOP.search(f"{plain} ") or limits.vocabulary.unknown_characters([text or ""]):
        return None
    if limits.why_untrainable(replace(clip, text=text)) or jiwer.cer(plain, normalise(guess)) > _MAX_CER:
        return None
    return text


def _open_teacher(name: str, student: Recognizer, english: bool, fast: bool | None) -> Teacher:
    if is_whisper(name):
        from speech_da.adaptation.whisper import WhisperTeacher

        return WhisperTeacher(name, student.device, english)
    model = Recognizer.load_ctc(name, str(student.device), fast=fast)
    search = BeamSearch(model.head.vocabulary, english_model()) if english else None
    labeller = CTCLabeller(model.head, search, student=student.head.vocabulary)

    def label(clips: Sequence[Utterance], guesses: Sequence[str]) -> list[str | None]:
        texts: dict[int, str | None] = {}
        for rows, _, encoded in model.encode(clips):
            texts.update(zip(rows, labeller.texts(encoded), strict=True))
        return [texts[row] for row in range(len(clips))]

    return label
