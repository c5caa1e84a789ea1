"""What can be measured about a recogniser on audio that has no transcripts."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jiwer
import torch
import torchaudio
from torch import nn

from speech_da.adaptation.speakers import ENOUGH_SPEAKERS
from speech_da.batch import Batch, Encoded
from speech_da.decoding.words import Search
from speech_da.heads import CTCHead
from speech_da.intervals import jackknife_change_interval
from speech_da.manifest import Utterance, speaker_of
from speech_da.text import normalise
from speech_da.text.scoring import score_transcript

# Limits against the starting model, past which a checkpoint counts as collapsed.
_SHORTEST, _LONGEST = 0.8, 2.0  # the ratio of characters put out; dropping hard words would flatter the score
_FEWEST_SPOKEN_FRAMES = 0.5  # the ratio of non-blank frames
_MAX_DRIFT = 0.6  # CER between their transcripts
_DIGIT_CHARACTERS = 5  # of its word, with a space
_SLOWER = 9, 10  # a change of pace and pitch that these models are not trained with


class Evidence(NamedTuple):
    """One clip's output. Its label-free score is `doubt / extent`."""

    hypothesis: str
    frames: int
    blank_frames: int
    doubt: float
    extent: int
    corrected: str | None = None  # the language model's reading, if there is one
    slower: str | None = None  # what was heard when the clip was played more slowly
    name: str = ""


@dataclass(frozen=True)
class LabelFreeScorer:
    """Lower is better. An output with no words scores 1, and `collapse` catches one that has too few.

    With `search`, the score is the share of words that a language model would correct. Without, it is the
    mean probability that a non-blank frame gives to symbols other than its likeliest.
    With `encoder`, it also measures how much the words change when a clip is slowed. `clips` are the scored ones by
    name, which gives intervals over their speakers.
    """

    head: CTCHead
    search: Search | None
    encoder: nn.Module | None = None
    clips: Mapping[str, Utterance] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return "words corrected by a language model" if self.search else "uncertainty on non-blank frames"

    def score(self, encoded: Encoded, batch: Batch) -> list[Evidence]:
        assert encoded.log_probs is not None
        rows = zip(encoded.log_probs.cpu(), encoded.lengths.tolist(), self.head.transcripts(encoded), strict=True)
        return [
            self._evidence(log_probs[:length], normalise(text))._replace(slower=slower, name=name)
            for (log_probs, length, text), slower, name in zip(rows, self._slower(batch), batch.names, strict=True)
        ]

    def metrics(self, scores: Sequence[Evidence]) -> dict[str, float]:
        extent = sum(clip.extent for clip in scores)
        return {
            "label_free_score": sum(clip.doubt for clip in scores) / extent if extent else 1.0,
            "blank_rate": sum(clip.blank_frames for clip in scores) / sum(clip.frames for clip in scores),
            "characters": float(sum(_spoken_length(clip.hypothesis) for clip in scores)),
        }

    def against(self, start: Sequence[Evidence], now: Sequence[Evidence]) -> dict[str, Any]:
        """`metrics`, and how they differ from the starting model's on the same clips."""
        figures: dict[str, Any] = self.metrics(now) | {"drift": drift(start, now)}
        speakers = [speaker_of(self.clips[clip.name]) if clip.name in self.clips else "" for clip in now]
        by_speaker = len(set(speakers)) >= ENOUGH_SPEAKERS
        groups = speakers if by_speaker else range(len(now))
        before, after = ([(clip.doubt, clip.extent) for clip in clips] for clips in (start, now))
        if all(clip.slower is not None for clip in (*start, *now)):
            was, moved = (list(map(_instability, clips)) for clips in (start, now))
            figures["instability"] = sum(edits for edits, _ in moved) / max(1, sum(words for _, words in moved))
            figures["instability_change_ci"] = jackknife_change_interval(was, moved, groups)
        return figures | {
            "collapse": collapse(self.metrics(start), figures),
            "label_free_change_ci": jackknife_change_interval(before, after, groups),
            "cross_check_change_ci": cross_check(start, now, groups),
            "resampled": "speakers" if by_speaker else "clips",
        }

    @torch.no_grad()
    def _slower(self, batch: Batch) -> Sequence[str | None]:
        if not self.encoder:
            return [None] * len(batch.lengths)
        rows = zip(batch.inputs.float().cpu(), batch.lengths.tolist(), strict=True)
        with torch.autocast("cpu", enabled=False):
            slowed = Batch.from_rows([torchaudio.functional.resample(row[:length], *_SLOWER) for row, length in rows])
        encoded = self.encoder(replace(slowed, voices=batch.voices).to(batch.inputs.device))
        encoded.log_probs = self.head.log_probs(encoded)
        return list(map(normalise, self.head.transcripts(encoded)))

    def _evidence(self, log_probs: torch.Tensor, hypothesis: str) -> Evidence:
        best, symbols = log_probs.max(dim=1)
        spoken = best[symbols != self.head.vocabulary.blank]
        output = (hypothesis, len(best), len(best) - len(spoken))
        if not self.search:
            return Evidence(*output, float((1 - spoken.exp()).sum()), len(spoken))
        corrected = score_transcript(hypothesis, self.search(log_probs.numpy()), 0)
        return Evidence(*output, corrected.word_errors, corrected.words, corrected.hypothesis)


def _spoken_length(text: str) -> int:
    """A model that comes to write "152" for "one five two" has dropped nothing."""
    return len(text) + (_DIGIT_CHARACTERS - 1) * sum(map(str.isdigit, text))


def _instability(clip: Evidence) -> tuple[float, float]:
    score = score_transcript(clip.hypothesis, clip.slower or "", 0)
    return score.word_errors, score.words


def cross_check(start: Sequence[Evidence], now: Sequence[Evidence], groups: Sequence[Hashable]) -> list[float] | None:
    """The interval of the change in WER, where both models' corrected transcripts stand in for the truth.

    The label-free score misses a gain when a model has come to say right words with little confidence, since the
    language model then overrules them. Here each model is also held against the other's corrections.
    """
    references = [(ours.corrected, theirs.corrected) for ours, theirs in zip(start, now, strict=True)]
    if any(None in pair for pair in references):
        return None

    def errors(clip: Evidence, pair: Sequence[str | None]) -> tuple[float, float]:
        scores = [score_transcript(reference or "", clip.hypothesis, 0) for reference in pair]
        return sum(score.word_errors for score in scores), sum(score.words for score in scores)

    return jackknife_change_interval(list(map(errors, start, references)), list(map(errors, now, references)), groups)


def drift(start: Sequence[Evidence], now: Sequence[Evidence]) -> float:
    """The CER of the present transcripts against the starting model's."""
    return min(1.0, float(jiwer.cer([clip.hypothesis for clip in start], [clip.hypothesis for clip in now])))


def collapse(start: Mapping[str, float], now: Mapping[str, float]) -> str | None:
    """Why a checkpoint must not be kept whatever its score, from its metrics and `drift`; or None."""
    if 1 - now["blank_rate"] < _FEWEST_SPOKEN_FRAMES * (1 - start["blank_rate"]):
        return f"its blank rate rose from {start['blank_rate']:.0%} to {now['blank_rate']:.0%}"
    length = (now["characters"] + 1) / (start["characters"] + 1)
    if not _SHORTEST <= length <= _LONGEST:
        return f"its output is {length:.2f} times as long as the starting model's"
    if now["drift"] > _MAX_DRIFT:
        return f"{now['drift']:.0%} of its characters differ from the starting model's"
    return None
