"""Compares an export's log probabilities and transcripts with the original's."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from rapidfuzz.distance import Levenshtein
from torch import Tensor

from speech_da.audio.clips import SAMPLE_RATE, Samples, read_clip
from speech_da.batch import Batch, Voice
from speech_da.export.clips import Clips
from speech_da.manifest import seconds
from speech_da.models.build import ExportedNetwork, Network
from speech_da.terminal import format_table, progress_bar
from speech_da.text import Vocabulary
from speech_da.text.scoring import error_rates, score_transcript

Listener = Callable[[Samples], tuple[Tensor, str]]  # a clip's log probabilities [T, symbols], and its text

_SHORTEST = SAMPLE_RATE // 4  # transformers' pipeline refuses a clip of less than one frame
_FEWEST_CHARACTERS = 200  # shorter transcripts count as this long, or one tie between two symbols would fail them


class Differences(NamedTuple):
    """`probability` is the total variation distance, averaged over frames, and `characters` an edit rate."""

    log_probability: float  # the largest, in nats
    probability: float
    characters: float


FLOAT_LIMITS = Differences(log_probability=0.05, probability=0.001, characters=0.005)
INT8_LIMITS = Differences(log_probability=math.inf, probability=0.05, characters=0.1)


@dataclass(frozen=True)
class Check:
    """`wer` is the original's and the export's, on the clips with transcripts. It prints as a table."""

    clips: Clips
    differences: Differences
    limits: Differences
    wer: tuple[float, float] | None

    @property
    def passed(self) -> bool:
        return all(found <= limit for found, limit in zip(self.differences, self.limits, strict=True))  # NaN fails

    def __str__(self) -> str:
        utterances = self.clips.utterances
        measures = {
            "Largest change in a log probability": "{:.4f}",
            "Probability moved, mean over frames": "{:.3%}",
            "Characters changed in the transcripts": "{:.1%}",
        }
        rows = [
            [name, form.format(found), form.format(limit) if math.isfinite(limit) else "none"]
            for (name, form), found, limit in zip(measures.items(), self.differences, self.limits, strict=True)
        ]
        lines = [
            f"Checked against the original on {seconds(utterances):.0f} s of {self.clips.source}:",
            "",
            format_table(["", "Found", "Limit"], rows),
        ]
        if self.wer:
            transcribed = sum(u.text is not None for u in utterances)
            lines += ["", f"WER on {transcribed} clips: {self.wer[0]:.1%} before export, {self.wer[1]:.1%} after."]
            if any(u.model_labelled for u in utterances):
                lines.append("Some references were model-labelled. Errors there only show disagreement with a model.")
        return "\n".join(lines)


def listener(network: Network | ExportedNetwork, voice: Voice) -> Listener:
    def log_probs_of(samples: Samples) -> Tensor:
        encoded = network.encoder.eval()(replace(Batch.from_rows([torch.from_numpy(samples)]), voices=[voice]))
        return network.head.log_probs(encoded)[0, : encoded.lengths[0]]

    return decoding(log_probs_of, network.head.vocabulary)


def decoding(log_probs_of: Callable[[Samples], Tensor], vocabulary: Vocabulary) -> Listener:
    @torch.no_grad()
    def listen(samples: Samples) -> tuple[Tensor, str]:
        log_probs = log_probs_of(samples)
        return log_probs, vocabulary.decode(log_probs.argmax(dim=1).unique_consecutive().tolist())

    return listen


def compare(original: Listener, exported: Listener, clips: Clips, limits: Differences) -> Check:
    largest, moved, texts = [], [], []
    with progress_bar() as bar:
        for utterance in bar.track(clips.utterances, description="Checking"):
            samples = read_clip(utterance)
            samples = np.pad(samples, (0, max(0, _SHORTEST - len(samples))))
            (before, said), (after, heard) = original(samples), exported(samples)
            if after.shape != before.shape:
                after = torch.full_like(before, math.nan)
            largest.append((after - before).abs().max())
            moved.append((after.exp() - before.exp()).abs().sum(dim=1) / 2)
            texts.append((said, heard))
    characters = max(_FEWEST_CHARACTERS, sum(len(said) for said, _ in texts))
    changed = sum(Levenshtein.distance(*pair) for pair in texts) / characters
    differences = Differences(float(torch.stack(largest).max()), float(torch.cat(moved).mean()), changed)
    before_and_after = [
        [score_transcript(u.text, text, math.inf) for text in pair]
        for u, pair in zip(clips.utterances, texts, strict=True)
        if u.text is not None
    ]
    rates = [error_rates(scores)["wer"] for scores in zip(*before_and_after, strict=True)]
    return Check(clips, differences, limits, (rates[0], rates[1]) if rates else None)
