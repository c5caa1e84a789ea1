"""Labels target audio once with other models, and keeps the labels as a manifest."""

import logging
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import jiwer
from rapidfuzz.distance import Levenshtein

from speech_da.adaptation.labels import Label, Labeller, LabelStore
from speech_da.adaptation.segments import portable
from speech_da.adaptation.style import own_transcripts
from speech_da.audio.identity import clip_id
from speech_da.data.checks import Limits
from speech_da.decoding.beam_search import BeamSearch
from speech_da.decoding.english import english as english_model
from speech_da.errors import InputError
from speech_da.inference import Recognizer
from speech_da.manifest import Utterance, read_manifest, write_manifest
from speech_da.models.whisper import is_whisper
from speech_da.text import normalise
from speech_da.text.style import restyled
from speech_da.training.distributed import from_first_rank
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
    names: Sequence[str],
    student: Recognizer,
    limits: Limits,
    english: Callable[[str], bool],
    store: LabelStore,
) -> list[Utterance]:
    """The clips, marked as model-labelled. One whose labels were all dropped has no text.

    `english` tells whether a teacher should be held to English.
    """
    path = store.folder / TAUGHT
    _take_over(from_first_rank(lambda: read_manifest(path) if path.exists() else []), names, store)
    guesses = own_transcripts(clips, student, store)
    guess_of = dict(zip(map(clip_id, clips), guesses, strict=True))

    def open_model(name: str) -> Labeller:
        teacher = _open_teacher(name, student, english(name))

        def label(part: Sequence[Utterance]) -> list[Label]:
            own = [guess_of[clip_id(clip)] for clip in part]
            texts = teacher(part, own)
            if limits.vocabulary.has_style:
                texts = [text and restyled(text, guess) for text, guess in zip(texts, own, strict=True)]
            return [Label(trusted_label(*row, limits)) for row in zip(part, texts, own, strict=True)]

        return label

    by_teacher = [store.labels(name, clips, partial(open_model, name)) for name in names]
    labelled = []
    for clip, guess, *labels in zip(clips, guesses, *by_teacher, strict=True):
        best = most_agreed([label.text for label in labels], guess)
        labelled.append(replace(clip, text=labels[best].text, model_labelled=names[best]))
    if is_first_rank():
        write_manifest(path, map(portable, labelled))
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


def _take_over(rows: Sequence[Utterance], names: Sequence[str], store: LabelStore) -> None:
    """Runs that began before there was a store have their teacher's labels only in the manifest."""
    if other := next((row.model_labelled for row in rows if row.model_labelled not in names), None):
        raise InputError(f"{store.folder / TAUGHT} was labelled by {other}. Use that --teacher, or another --out.")
    for name in names:
        own = [row for row in rows if row.model_labelled == name]
        store.add(name, own, [Label(row.text) for row in own])


def _open_teacher(name: str, student: Recognizer, english: bool) -> Teacher:
    if is_whisper(name):
        from speech_da.adaptation.whisper import WhisperTeacher

        return WhisperTeacher(name, student.device, english)
    model = Recognizer.load(name, str(student.device), fast=True)
    labeller = CTCLabeller(model.head, BeamSearch(model.head.vocabulary, english_model()) if english else None)

    def label(clips: Sequence[Utterance], guesses: Sequence[str]) -> list[str | None]:
        texts: dict[int, str | None] = {}
        for rows, _, encoded in model.encode(clips):
            texts.update(zip(rows, labeller.texts(encoded), strict=True))
        return [texts[row] for row in range(len(clips))]

    return label
