"""Chooses a run's decoder on held-out speech, with transcripts or without."""

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import accumulate, chain
from pathlib import Path
from typing import Protocol

from speech_da.audio.pauses import part_of
from speech_da.decoding.beam_search import BeamSearch, Shortlist
from speech_da.decoding.decoder import Decoder
from speech_da.decoding.documents import DOCUMENTS_MODEL
from speech_da.decoding.hot_words import phrases_in
from speech_da.decoding.language import coverage
from speech_da.decoding.lm_names import ENGLISH, lm_named
from speech_da.decoding.strength import HEAVY, LIGHT, strength_for, weights_at
from speech_da.decoding.term_list import TERMS, read_terms
from speech_da.manifest import Utterance, seconds
from speech_da.text import Vocabulary
from speech_da.text.scoring import score_transcript

_SECONDS_TO_SCORE, _SECONDS_TO_HEAR = 900, 240  # of rows with transcripts, and without
_STRENGTHS = (LIGHT, HEAVY, 1.5 * HEAVY)
_STANDARD_ERRORS = 1.5  # by which another candidate must beat the default


class Listener(Protocol):
    """A `Recognizer`."""

    @property
    def vocabulary(self) -> Vocabulary: ...

    def shortlists(self, utterances: Sequence[Utterance]) -> list[list[Shortlist]]: ...


def choose_decoder(
    model: Listener,
    held_out_rows: Sequence[Utterance],
    documents_folder: str | os.PathLike[str] | None = None,
    lm: str | os.PathLike[str] | None = None,
    english: bool = True,
    hot_words: str | Iterable[str] = (),
) -> Decoder:
    """The language model counts for more the less sure `model` is of the rows, unless their transcripts prove better.

    `documents_folder` is where `Documents.write` wrote. `lm` (a file, "english" or "none") takes the place of the
    documents' model. `english` says whether the speech is. `hot_words` join the terms. `model` is left as it was.
    """
    vocabulary, decoder = model.vocabulary, _unweighted(documents_folder, lm, english, phrases_in(hot_words))
    if not (search := decoder.search(vocabulary)) or not search.language_model:
        return decoder
    trust = coverage(search.language_model)

    def at(strength: float) -> Decoder:
        weight, word_bonus, blank_penalty = weights_at(strength, vocabulary, trust)
        return replace(decoder, weight=weight, word_bonus=word_bonus, blank_penalty=blank_penalty)

    if not held_out_rows:
        return replace(at(LIGHT), reason="There was no speech to try it on, so the language model counts lightly.")
    transcribed = _sample([row for row in held_out_rows if row.text is not None], _SECONDS_TO_SCORE)
    starts = [part_of(row, 0, min(row.duration, _SECONDS_TO_HEAR / 4)) for row in held_out_rows]
    outputs = model.shortlists(rows := transcribed or _sample(starts, _SECONDS_TO_HEAR))
    default, heard = at(strength_for(chain(*outputs), vocabulary)), f"{seconds(rows) / 60:.1f} held-out minutes"
    if not transcribed:
        return replace(default, reason=f"Its strength follows how unsure the model was of {heard}.")

    plain = Decoder(terms=decoder.terms)
    searches = {
        each: search.with_weights(each.weight, each.word_bonus).with_blank_penalty(each.blank_penalty)
        for each in (default, *map(at, _STRENGTHS))
    } | {plain: plain.search(vocabulary) or BeamSearch(vocabulary)}
    texts = {each: [" ".join(map(searches[each], parts)) for parts in outputs] for each in searches}
    errors = {each: _word_errors([row.text or "" for row in rows], texts[each]) for each in texts}
    # Were two equally good, each word in which they differ would be the toss of a coin.
    luck = {each: _STANDARD_ERRORS * math.sqrt(_word_errors(texts[default], texts[each])) for each in texts}
    best = min((each for each in texts if errors[each] + luck[each] <= errors[default]), key=errors.__getitem__)
    counts = f"{errors[best]} word errors" + f", against {errors[plain]} without a language model" * (best != plain)
    return replace(best, reason=f"Of {len(texts)} candidates, none did clearly better on {heard}: it made {counts}.")


def _unweighted(
    documents_folder: str | os.PathLike[str] | None, lm: str | os.PathLike[str] | None, english: bool, hot: list[str]
) -> Decoder:
    terms = tuple(phrases_in([*hot, *(read_terms(Path(documents_folder, TERMS)) if documents_folder else ())]))
    if lm is None:
        return Decoder(Path(documents_folder, DOCUMENTS_MODEL) if documents_folder else None, english, terms=terms)
    named = lm_named(lm)
    return Decoder(named if isinstance(named, Path) else None, named == ENGLISH, terms=terms)


def _sample(rows: Sequence[Utterance], most_seconds: float) -> list[Utterance]:
    """From all over the list, which may be in order of speakers, and at least one."""
    step = max(1, math.ceil(seconds(rows) / most_seconds))
    spread = [row for first in range(step) for row in rows[first::step]]
    before = accumulate((row.duration for row in spread), initial=0.0)
    return [
        row for row, taken in zip(spread, before, strict=False) if taken + row.duration / 2 < most_seconds or not taken
    ]


def _word_errors(references: Sequence[str], texts: Sequence[str]) -> int:
    return sum(score_transcript(*pair, 0).word_errors for pair in zip(references, texts, strict=True))
