"""The demo's corpora: generated sentences, which espeak-ng speaks with caricatures of accents."""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import soundfile

from speech_da.data_prep.corpora.espeak import speak
from speech_da.data_prep.corpora.pronunciation import pronounced
from speech_da.manifest import Utterance, write_manifest

# espeak-ng's voice variants stand for speakers, so no speaker is in two splits.
_VARIANTS = {
    "train": ("m1", "m2", "m3", "m5", "m6", "f1", "f2", "f3", "Andy", "Annie", "david", "linda"),
    "dev": ("m8", "f5"),
    "test": ("m4", "m7", "f4", "Lee", "Mario", "steph"),
}


@dataclass(frozen=True)
class Script:
    """A sentence takes one choice from each of `slots`, which commas divide. `clips` counts by accent and split."""

    slots: Sequence[str]
    clips: Mapping[str, Mapping[str, int]]

    @property
    def total_clips(self) -> int:
        return sum(count for splits in self.clips.values() for count in splits.values())


# So few words that a small model learns them in half a minute.
FEW_WORDS = Script(
    (
        "we, they, doctors, farmers, girls, brothers",
        "want, need, found, took, made, wash",
        "three, old, new, dark, warm, short",
        "water, paper, glass, boats, shirts, milk",
    ),
    {
        "US": {"train": 400, "dev": 30, "test": 120},
        "CN": {"train": 200, "dev": 30, "test": 120},
        "IN": {"train": 200, "dev": 30, "test": 120},
    },
)
# Ordinary English, for a pretrained model.
REQUESTS = Script(
    (
        "we want to, they will, please, I have to, could you, we would rather, you should, my brother will",
        "check, send, return, deliver, review, collect, replace, wrap, weigh, move",
        "the red van, three boxes, the other order, that heavy parcel, the wrong ticket, both tables, the thin wire,"
        "every package, the white shirt, this month's bill",
        "on Thursday, this week, before the weekend, right away, with the driver, tomorrow morning, after work,"
        "in the village",
    ),
    {"IN": {"train": 96, "test": 36}},
)


def make_synthetic_corpus(folder: Path, on_clip: Callable[[], None], script: Script = FEW_WORDS) -> None:
    """Speak each split that `folder` does not hold yet. No sentence occurs twice."""
    sentences = [" ".join(map(str.strip, parts)) for parts in product(*(slot.split(",") for slot in script.slots))]
    random.Random(0).shuffle(sentences)
    for accent, splits in script.clips.items():
        for split, count in splits.items():
            texts = [sentences.pop() for _ in range(count)]
            manifest = folder / accent / f"{split}.jsonl"
            if not manifest.exists():
                rows = []
                for number, text in enumerate(texts):
                    rows.append(_record(manifest.parent, accent, split, number, text))
                    on_clip()
                write_manifest(manifest, rows)


def _record(folder: Path, accent: str, split: str, number: int, text: str) -> Utterance:
    generator = random.Random(text)
    variant = _VARIANTS[split][number % len(_VARIANTS[split])]
    voice, said = f"en-us+{variant}", pronounced(text, accent)
    samples, rate = speak(said, voice, words_per_minute=generator.randint(175, 215), pitch=generator.randint(35, 65))
    name = f"{split}/{number:04}.wav"
    (folder / split).mkdir(parents=True, exist_ok=True)
    soundfile.write(folder / name, samples, rate)
    return Utterance(name, round(len(samples) / rate, 3), text=text, speaker=f"{accent}-{variant}", accent=accent)
