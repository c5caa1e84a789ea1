"""Puts people's transcripts into the style of a model that writes capitals, punctuation and digits.

Trained on text as it was typed, such a model would take on the typist's style.
"""

import random
from collections.abc import Sequence
from dataclasses import replace

from speech_da.adaptation.inputs import Chosen
from speech_da.adaptation.labels import Label, LabelStore
from speech_da.config import Recipe
from speech_da.data.checks import Limits
from speech_da.inference import Recognizer
from speech_da.manifest import Utterance, seconds, take
from speech_da.text.style import restyled

_MAKER = "the starting model, greedily"


def only_what_is_heard(chosen: Chosen, recipe: Recipe) -> Chosen:
    """The starting model must transcribe each of these rows, so a run takes no more of them than it has time for."""
    settings = recipe.adapt
    heard = min(60 * settings.minutes, settings.max_passes * seconds(chosen.target + chosen.labelled))

    def sample(rows: list[Utterance], most: float) -> list[Utterance]:
        return rows if seconds(rows) <= most else take(random.Random(recipe.seed).sample(rows, len(rows)), most)

    return replace(
        chosen,
        labelled=sample(chosen.labelled, 60 * settings.minutes),
        source=sample(chosen.source, settings.source_ratio * heard),
    )


def in_own_style(chosen: Chosen, start: Recognizer, limits: Limits, store: LabelStore) -> Chosen:
    rows = chosen.labelled + chosen.source
    heard = own_transcripts(rows, start, store)
    styled = [replace(row, text=restyled(row.text or "", own)) for row, own in zip(rows, heard, strict=True)]
    rows = [row if limits.why_untrainable(new) else new for row, new in zip(rows, styled, strict=True)]
    return replace(chosen, labelled=rows[: len(chosen.labelled)], source=rows[len(chosen.labelled) :])


def own_transcripts(clips: Sequence[Utterance], start: Recognizer, store: LabelStore) -> list[str]:
    labels = store.labels(_MAKER, clips, lambda: lambda part: list(map(Label, start.transcripts(part))))
    return [label.text or "" for label in labels]
