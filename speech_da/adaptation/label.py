"""The second stage: people's and teachers' labels, and the decoder with which the model labels the rest."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from speech_da.adaptation.aligning import heard_in
from speech_da.adaptation.decoders import decoder_for, without_text
from speech_da.adaptation.plan import Plan
from speech_da.adaptation.segment import Clips
from speech_da.adaptation.start import limits_of, listening
from speech_da.adaptation.store import PERSON, Label, LabelStore
from speech_da.adaptation.teacher import with_teacher_labels
from speech_da.data.checks import Limits
from speech_da.decoding.beam_search import BeamSearch
from speech_da.inference import Recognizer
from speech_da.manifest import Utterance
from speech_da.models.build import Network
from speech_da.models.whisper import is_whisper
from speech_da.text.style import restyled
from speech_da.training.distributed import from_first_rank

log = logging.getLogger(__name__)

_GREEDY = "the starting model, greedily"


@dataclass(frozen=True)
class Labelled:
    """The clips with the texts that they are trained on. Self-training decodes the others with `search` as it goes."""

    clips: Clips
    search: BeamSearch | None


def label(plan: Plan, clips: Clips, network: Network, store: LabelStore) -> Labelled:
    """Also leaves the documents' language model and terms in the run's folder."""
    if documents := plan.documents:
        log.info("%s", documents.describe())
        from_first_rank(lambda: documents.write(plan.request.out))
    for maker, rows in groupby(clips.labelled, lambda row: row.model_labelled or PERSON):
        store.add(maker, given := list(rows), [Label(row.text) for row in given])
    limits, has_lm = limits_of(network, plan.recipe), plan.recipe.objectives.self_training.language_model != "none"

    def english(teacher: str) -> bool:
        return plan.writes_english and (has_lm or is_whisper(teacher))

    with listening(network, plan.hardware) as start:
        if limits.vocabulary.has_style:
            labelled, source = (_in_own_style(rows, start, limits, store) for rows in (clips.labelled, clips.source))
            clips = replace(clips, labelled=labelled, source=source)
        if teachers := plan.request.teachers:
            guesses = _own_transcripts(clips.target, start, store)
            taught = with_teacher_labels(clips.target, guesses, teachers, start, limits, english, store, plan.fast)
            clips = replace(clips, target=taught)
        if not (untranscribed := without_text(clips.held_out or clips.target)):
            return Labelled(clips, None)
        decoder = from_first_rank(lambda: decoder_for(plan, start, untranscribed))
    log.info("Untranscribed audio is labelled by %s.", decoder.describe())
    return Labelled(clips, decoder.search(limits.vocabulary))


def _in_own_style(rows: Sequence[Utterance], start: Recognizer, limits: Limits, store: LabelStore) -> list[Utterance]:
    """Trained on text as it was typed, a model that writes capitals and marks would take on the typist's style."""
    heard, digits = _own_transcripts(rows, start, store), limits.vocabulary.writes_digits
    styled = [replace(row, text=restyled(row.text or "", own, digits)) for row, own in zip(rows, heard, strict=True)]
    return [row if limits.why_untrainable(new) else new for row, new in zip(rows, styled, strict=True)]


def _own_transcripts(clips: Sequence[Utterance], start: Recognizer, store: LabelStore) -> list[str]:
    unheard = [clip for clip in clips if heard_in(clip) is None]
    labels = iter(store.labels(_GREEDY, unheard, lambda: lambda part: list(map(Label, start.transcripts(part)))))
    return [next(labels).text or "" if heard is None else heard for heard in map(heard_in, clips)]
