"""Puts people's transcripts into the style of a model that writes capitals, punctuation and digits.

Trained on text as it was typed, such a model would take on the typist's style.
"""

import random
from dataclasses import replace
from pathlib import Path

from speech_da.adaptation.inputs import Chosen
from speech_da.adaptation.label_file import labels_of
from speech_da.config import Recipe
from speech_da.data.checks import Limits
from speech_da.inference import Recognizer
from speech_da.manifest import Utterance, seconds, take
from speech_da.text.style import restyled

HEARD = "start-transcripts.jsonl"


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


def in_own_style(chosen: Chosen, start: Recognizer, limits: Limits, folder: Path) -> Chosen:
    rows = chosen.labelled + chosen.source
    heard = labels_of(rows, "The starting model", folder / HEARD, lambda: start.transcripts)
    styled = [replace(row, text=restyled(row.text or "", text or "")) for row, text in zip(rows, heard, strict=True)]
    rows = [row if limits.why_untrainable(new) else new for row, new in zip(rows, styled, strict=True)]
    return replace(chosen, labelled=rows[: len(chosen.labelled)], source=rows[len(chosen.labelled) :])
