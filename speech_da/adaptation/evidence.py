"""What can be measured about a recogniser on audio that has no transcripts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jiwer
import torch
import torchaudio

from speech_da.batch import Batch
from speech_da.decoding.beam_search import BeamSearch
from speech_da.inference import Recognizer
from speech_da.intervals import jackknife_change_interval, resampling_groups
from speech_da.manifest import Utterance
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
    slower: str  # what was heard when the clip was played more slowly


def score_name(search: BeamSearch | None) -> str:
    """What the label-free score is. Without a search, it is the probability of all but a frame's likeliest symbol."""
    return "words corrected by a language model" if search else "uncertainty on non-blank frames"


def gather(model: Recognizer, clips: Sequence[Utterance], search: BeamSearch | None) -> list[Evidence]:
    found: dict[int, Evidence] = {}
    for rows, batch, encoded in model.encode(clips):
        assert encoded.log_probs is not None
        outputs = zip(rows, encoded.log_probs.cpu(), encoded.lengths, model.head.transcripts(encoded), strict=True)
        for (row, log_probs, frames, text), slower in zip(outputs, _heard_slower(model, batch), strict=True):
            best, symbols = log_probs[:frames].max(dim=1)
            spoken, hypothesis = best[symbols != model.head.vocabulary.blank], normalise(text)
            doubt, extent = float((1 - spoken.exp()).sum()), len(spoken)
            if search:
                corrected = score_transcript(hypothesis, search(log_probs[:frames].numpy()), 0)
                doubt, extent = corrected.word_errors, corrected.words
            found[row] = Evidence(hypothesis, len(best), len(best) - len(spoken), doubt, extent, slower)
    return [found[row] for row in range(len(clips))]


def against(start: Sequence[Evidence], now: Sequence[Evidence], clips: Sequence[Utterance]) -> dict[str, Any]:
    """A model's figures on `clips`, and how they differ from the starting model's. Lower is better."""
    groups, unit = resampling_groups(clips)
    before, after = ([(clip.doubt, clip.extent) for clip in each] for each in (start, now))
    was, moved = (list(map(_instability, each)) for each in (start, now))
    figures = _totals(now) | {"drift": drift(start, now)}
    changes = [score_transcript(old.hypothesis, new.hypothesis, 0) for old, new in zip(start, now, strict=True)]
    kinds = {"words": "words", "replaced": "substitutions", "dropped": "deletions", "added": "insertions"}
    figures["start_words"] = {name: sum(getattr(each, kind) for each in changes) for name, kind in kinds.items()}
    return figures | {
        "instability": sum(edits for edits, _ in moved) / max(1, sum(words for _, words in moved)),
        "instability_change_ci": jackknife_change_interval(was, moved, groups),
        "label_free_change_ci": jackknife_change_interval(before, after, groups),
        "collapse": collapse(_totals(start), figures),
        "resampled": unit,
    }


def _totals(clips: Sequence[Evidence]) -> dict[str, Any]:
    """An output with no words scores 1, and `collapse` catches one that has too few."""
    extent = sum(clip.extent for clip in clips)
    return {
        "label_free_score": sum(clip.doubt for clip in clips) / extent if extent else 1.0,
        "blank_rate": sum(clip.blank_frames for clip in clips) / sum(clip.frames for clip in clips),
        "characters": float(sum(_spoken_length(clip.hypothesis) for clip in clips)),
    }


@torch.no_grad()
def _heard_slower(model: Recognizer, batch: Batch) -> list[str]:
    rows = zip(batch.inputs.float().cpu(), batch.lengths.tolist(), strict=True)
    with torch.autocast("cpu", enabled=False):
        slowed = Batch.from_rows([torchaudio.functional.resample(row[:length], *_SLOWER) for row, length in rows])
    encoded = model.encoder(replace(slowed, voices=batch.voices).to(model.device))
    encoded.log_probs = model.head.log_probs(encoded)
    return list(map(normalise, model.head.transcripts(encoded)))


def _spoken_length(text: str) -> int:
    """A model that comes to write "152" for "one five two" has dropped nothing."""
    return len(text) + (_DIGIT_CHARACTERS - 1) * sum(map(str.isdigit, text))


def _instability(clip: Evidence) -> tuple[float, float]:
    score = score_transcript(clip.hypothesis, clip.slower, 0)
    return score.word_errors, score.words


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
