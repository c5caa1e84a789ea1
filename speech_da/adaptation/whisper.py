"""Whisper as a teacher. It pads every input to 30 s, so short clips share a window."""

import math
import re
from collections.abc import Sequence

import numpy as np
import torch
from rapidfuzz.distance import Levenshtein

from speech_da.audio.clips import SAMPLE_RATE, read_clip
from speech_da.manifest import Utterance
from speech_da.models.whisper import WINDOW_SECONDS, Whisper
from speech_da.text import normalise
from speech_da.text.spelling import readings, written_words
from speech_da.text.transcript import text_of

_GAP_SECONDS = 0.4
_WINDOWS_A_BATCH = 6
_SENTENCE_END_BONUS = 3  # in character edits
_CAPITALS = re.compile("[A-Z]{2,}")


class WhisperTeacher:
    def __init__(self, name: str, device: torch.device, english: bool) -> None:
        # Left to guess, Whisper takes accented English for the speaker's first language.
        self._whisper = Whisper(name, device, "en" if english else None)
        self._english = english

    def __call__(self, clips: Sequence[Utterance], guesses: Sequence[str]) -> list[str | None]:
        """A text for each clip. `guesses` are the student's, and show where one clip's words end."""
        windows = pack([clip.duration for clip in clips])
        texts: dict[int, str] = {}
        for first in range(0, len(windows), _WINDOWS_A_BATCH):
            batch = windows[first : first + _WINDOWS_A_BATCH]
            for rows, text in zip(
                batch, self._transcribe([[clips[row] for row in rows] for rows in batch]), strict=True
            ):
                texts.update(zip(rows, unpack(text, [guesses[row] for row in rows], self._english), strict=True))
        return [texts.get(row) for row in range(len(clips))]

    def _transcribe(self, windows: list[list[Utterance]]) -> list[str]:
        gap = np.zeros(round(_GAP_SECONDS * SAMPLE_RATE), dtype=np.float32)
        audio = [np.concatenate([part for clip in clips for part in (_levelled(clip), gap)]) for clips in windows]
        return list(map(text_of, self._whisper.words(audio)))


def pack(durations: Sequence[float]) -> list[list[int]]:
    """Rows by window, each put into the first that has room. A row longer than a window is left out."""
    windows: list[list[int]] = []
    for row, duration in enumerate(durations):
        room = (w for w in windows if sum(durations[r] + _GAP_SECONDS for r in w) + duration <= WINDOW_SECONDS)
        if window := next(room, None):
            window.append(row)
        elif duration <= WINDOW_SECONDS:
            windows.append([row])
    return windows


def unpack(text: str, guesses: Sequence[str], english: bool = True) -> list[str]:
    """Cuts a window's text into a part for each clip, with the fewest character edits from the guesses.

    In English, numbers and capitals are read in the way that is closest to their clip's guess.
    """
    written = written_words(text) if english else text.split()
    guesses = [normalise(guess) for guess in guesses]
    letters = () if english else set(text.lower())  # diacritics are the student's to keep or drop
    options = [[normalise(way, letters) for way in (_readings(word) if english else [word])] for word in written]
    # best[n]: the cost of giving the first n words to the clips so far, and the parts that they got.
    best: list[tuple[float, list[str]]] = [(0, []), *[(math.inf, [])] * len(written)]
    for guess in guesses:
        extended = []
        for end in range(len(written) + 1):
            bonus = _SENTENCE_END_BONUS * (end == 0 or written[end - 1].rstrip('"').endswith((".", "?", "!")))
            starts = (start for start in range(end + 1) if best[start][0] < math.inf)
            parts = ((best[start], _closest(options[start:end], guess)) for start in starts)
            extended.append(min((cost + edits - bonus, [*before, part]) for (cost, before), (edits, part) in parts))
        best = extended
    return best[-1][1]


def _readings(word: str) -> list[str]:
    """Whisper runs dictated letters together, so "GWD688" and "STEPHEN" may have been said one at a time."""
    apart = _CAPITALS.sub(lambda run: " ".join(run[0]), word)
    return readings(word) + (readings(apart) if apart != word else [])


def _closest(options: Sequence[Sequence[str]], guess: str) -> tuple[int, str]:
    """The edits from `guess` and the text, choosing among each word's readings in turn."""
    words = [choices[0] for choices in options]
    for index, choices in enumerate(options):
        if len(choices) > 1:
            trials = [" ".join([*words[:index], choice, *words[index + 1 :]]) for choice in choices]
            edits = [Levenshtein.distance(trial, guess) for trial in trials]
            words[index] = choices[edits.index(min(edits))]
    text = " ".join(filter(None, words))
    return Levenshtein.distance(text, guess), text


def _levelled(clip: Utterance) -> np.ndarray:
    """Clips that share a window share its scale, so none should be far quieter than the rest."""
    samples = read_clip(clip)
    return samples * np.float32(min(0.05 / (samples.std() + 1e-9), 100))
