"""What is checked about rows before they are trained on or scored."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from speech_da.audio.clips import SAMPLE_RATE
from speech_da.data.dataset import frames_needed
from speech_da.errors import InputError, bullet_list
from speech_da.manifest import Utterance
from speech_da.text import Vocabulary, describe_characters
from speech_da.text.spelling import needs_spelling

log = logging.getLogger(__name__)


def warn_if_rates_differ(rates: Mapping[str, int], source: Sequence[Utterance], target: Sequence[Utterance]) -> None:
    source_rates, target_rates = ({rates[u.audio_filepath] for u in rows} for rows in (source, target))
    if source and target and source_rates != target_rates:
        log.warning(
            "Source audio is sampled at %s Hz and target audio at %s Hz. A discriminator can tell them apart "
            "by bandwidth instead of accent; consider converting both to the lowest rate.",
            sorted(source_rates),
            sorted(target_rates),
        )


@dataclass(frozen=True)
class Limits:
    """What a model can be trained on. `output_frames` maps samples to frames."""

    vocabulary: Vocabulary
    max_seconds: float
    output_frames: Callable[[int], int] | None

    def trainable(self, name: str, utterances: Sequence[Utterance]) -> list[Utterance]:
        """The rows within the limits. The others are named in a warning, as are unknown characters."""
        kept, left_out = [], []
        for utterance in utterances:
            if reason := self.why_untrainable(utterance):
                left_out.append(f"{utterance.name}: {reason}")
            else:
                kept.append(utterance)
        if not kept:
            raise InputError(f"No {name} clip can be trained on.{bullet_list(left_out, limit=None)}")
        if left_out:
            log.warning(
                "Leaving out %d of %d %s clips:%s",
                len(left_out),
                len(utterances),
                name,
                bullet_list(left_out, limit=None),
            )
        if unknown := self.vocabulary.unknown_characters(u.text or "" for u in kept):
            log.warning("In the %s transcripts, %s. Training ignores them.", name, describe_characters(unknown))
        return kept

    def why_untrainable(self, utterance: Utterance) -> str | None:
        if utterance.duration > self.max_seconds:
            return f"longer than {self.max_seconds:g} s; cut it up or raise data.max_seconds"
        text = utterance.text or ""
        spelled = needs_spelling(text)
        if spelled and (lost := "".join(filter(needs_spelling, self.vocabulary.unknown_characters([text])))):
            return f"the model cannot write {lost!r}; spell out numbers and symbols as they were said"
        if text and self.output_frames:
            frames = self.output_frames(round(utterance.duration * SAMPLE_RATE))
            # Enough even if each character is a symbol and repeats, after one that only opens the first word.
            if text.isascii() and not spelled and frames > 2 * len(text):
                return None
            needed = frames_needed(self.vocabulary.encode(text))
            if frames < needed:
                return f"too short for its transcript ({frames} frames, and CTC needs {needed})"
        return None
