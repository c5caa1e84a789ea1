"""Conversations that espeak-ng speaks, and a recogniser that knows their words, so that only voices are in question."""

import random

import numpy as np
import soundfile
import soxr

from speech_da.data_prep.corpora.espeak import speak
from speech_da.inference.transcriber import Transcriber
from speech_da.text import Vocabulary
from speech_da.text.transcript import Word

VOICES = {"Ana": ("en-us+f2", 75), "Bo": ("en-us+m1", 25), "Cy": ("en-us+klatt", 50)}
PARTS = ["the old doctor|my younger sister|a tired nurse", "was asking about|never mentioned|has written down"]
PARTS.append("the blue tablets|a pain in the chest|every other morning")


def sentence(name, draw):
    text = " ".join(draw.choice(part.split("|")) for part in PARTS) + "."
    samples, rate = speak(text, VOICES[name][0], 170, VOICES[name][1])
    return text, soxr.resample(np.trim_zeros(samples).astype(np.float32) / 32768, rate, 16000)


def converse(path, order, seed=0, sides=None):
    """Writes a turn of two sentences for each name, and returns the words. `sides` gives each name's gain a channel."""
    draw, parts, words, now = random.Random(seed), [], [], 0.0
    for name in (name for name in order for _ in range(2)):
        text, samples = sentence(name, draw)
        step = len(samples) / 16000 / len(text.split())
        for number, word in enumerate(text.split()):
            start = round(now + number * step + 0.05, 3)
            words.append(Word(word, start, round(start + step - 0.1, 3), 0.4 if word == "nurse" else 1.0, speaker=name))
        parts.append(np.pad(samples, (0, 12000))[:, None] * (sides[name] if sides else [1]))
        now += len(parts[-1]) / 16000
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.concatenate(parts), 16000)
    return words


class Scripted(Transcriber):
    """Hears each word of the script that is not silent in the audio."""

    vad, vocabulary, device = False, Vocabulary(), "cpu"

    def __init__(self, words):
        self.script = words

    def _is_clip(self, seconds):
        return True

    def _words_in_clips(self, clips):
        return [
            [
                Word(word.text, word.start, word.end, word.confidence)
                for word in self.script
                if np.abs(clip.samples[int(16000 * word.start) : int(16000 * word.end)]).max(initial=0) > 1e-3
            ]
            for clip in clips
        ]

    def _words_in_stretches(self, stretches):
        for stretch in stretches:
            yield stretch.duration, [Word(w.text, w.start, w.end, w.confidence) for w in self.script]
