"""The demo's corpus: generated sentences, spoken by espeak-ng's American, Mandarin and Hindi voices.

The last two read English by espeak-ng's British rules, with their own voice settings. That is a real shift
for a recogniser, but a far smaller one than a human accent.
"""

import random
from collections.abc import Callable, Iterator
from pathlib import Path

import soundfile

from speech_da.data_prep.corpora.espeak import speak
from speech_da.manifest import Utterance, write_manifest

_LANGUAGES = {"US": "en-us", "CN": "cmn", "IN": "hi"}
# espeak-ng's voice variants stand for speakers, so no speaker is in two splits.
_VARIANTS = {
    "train": ("m1", "m2", "m3", "m5", "m6", "f1", "f2", "f3", "Andy", "Annie", "david", "linda"),
    "dev": ("m8", "f5"),
    "test": ("m4", "m7", "f4", "Lee", "Mario", "steph"),
}
_CLIPS = {
    "US": {"train": 1200, "dev": 30, "test": 90},
    "CN": {"train": 300, "dev": 30, "test": 90},
    "IN": {"train": 300, "dev": 30, "test": 90},
}
TOTAL_CLIPS = sum(count for splits in _CLIPS.values() for count in splits.values())

_SUBJECTS = "i we you they doctors farmers girls brothers workers teachers birds horses"
_VERBS = "want need like found got bought saw took made lost sold keep brought share carry order wash pass move hold"
_ADJECTIVES = "more four your our her old new hot cold dark warm short large small black green fast soft better dirty"
_NOUNS = (
    "water butter paper glass corn cars doors boats coats forks shirts boxes chairs letters flowers "
    "coffee bread milk fish grass stones maps shoes books"
)


def make_synthetic_corpus(folder: Path, on_clip: Callable[[], None]) -> None:
    """Speak each split that `folder` does not hold yet. No sentence occurs twice."""
    sentences = _sentences(random.Random(0))
    for accent, splits in _CLIPS.items():
        for split, count in splits.items():
            texts = [next(sentences) for _ in range(count)]
            manifest = folder / accent / f"{split}.jsonl"
            if not manifest.exists():
                rows = []
                for number, text in enumerate(texts):
                    rows.append(_record(manifest.parent, accent, split, number, text))
                    on_clip()
                write_manifest(manifest, rows)


def _sentences(generator: random.Random) -> Iterator[str]:
    slots = [words.split() for words in (_SUBJECTS, _VERBS, _ADJECTIVES, _NOUNS)]
    seen = set()
    while True:
        sentence = " ".join(generator.choice(words) for words in slots)
        if sentence not in seen:
            seen.add(sentence)
            yield sentence


def _record(folder: Path, accent: str, split: str, number: int, text: str) -> Utterance:
    generator = random.Random(text)
    variant = _VARIANTS[split][number % len(_VARIANTS[split])]
    voice = f"{_LANGUAGES[accent]}+{variant}"
    samples, rate = speak(text, voice, words_per_minute=generator.randint(175, 215), pitch=generator.randint(35, 65))
    name = f"{split}/{number:04}.wav"
    (folder / split).mkdir(parents=True, exist_ok=True)
    soundfile.write(folder / name, samples, rate)
    return Utterance(name, round(len(samples) / rate, 3), text=text, speaker=voice, accent=accent)
