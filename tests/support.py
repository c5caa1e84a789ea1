"""A corpus in which each letter is a tone, and ways to run the product on it."""

import csv
import json
import sys

import numpy as np
import soundfile
import torch

from speech_da.config import load_recipe

TONES = {"a": 500, "b": 1200, "c": 2100, " ": 3200}
TINY = [
    "model={conv_channels: 24, hidden_size: 16, conv_width: 5}",
    "objectives.adversarial.hidden_size=8",
    "objectives.start=0",
    "data.batch_size=5",
    "data.target_batch_size=3",
    "trainer={max_steps: 6, precision: 32, accelerator: cpu, validate_every_steps: 4, checkpoint_every_steps: 2}",
    "logging.every_steps=1",
]


def tiny_recipe(*overrides, name="accent/dauto"):
    return load_recipe(name, [*TINY, *overrides])


def train_arguments(corpus, out, *overrides):
    settings = [part for override in [*TINY, *overrides] for part in ("--set", override)]
    return ["train", "accent/dauto", "--data", str(corpus), "--out", str(out), *settings]


def command(*arguments):
    return [sys.executable, "-m", "speech_da", *map(str, arguments)]


def say(text, rate=16000, pitch=1.0, seconds_each=0.1):
    time = np.arange(round(rate * seconds_each)) / rate
    return np.concatenate([0.3 * np.sin(2 * np.pi * TONES[letter] * pitch * time) for letter in text])


def make_corpus(folder):
    random = np.random.default_rng(0)
    for accent, pitch, clips in (("US", 1.0, 31), ("CN", 1.04, 13), ("IN", 0.96, 7)):
        (folder / accent).mkdir(parents=True)
        for split, count in (("train", clips), ("dev", 5), ("test", 6)):
            rows = []
            for number in range(count):
                words = ["".join(random.permutation(list("abc"))[: random.integers(1, 4)]) for _ in range(2)]
                text, name = " ".join(words), f"{split}{number}.wav"
                samples = say(text, pitch=pitch)
                soundfile.write(folder / accent / name, samples + random.normal(0, 0.003, len(samples)), 16000)
                row = {"audio_filepath": name, "duration": len(samples) / 16000, "text": text}
                rows.append({**row, "speaker": f"{accent}-{split}-{number % 3}", "accent": accent})
            write_rows(folder / accent / f"{split}.jsonl", rows)
    return folder


def write_noise(path, seconds=1.0, rate=16000, channels=1):
    """Audio that differs from that of any file with another name."""
    path.parent.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(list("/".join(path.parts[-3:]).encode()))
    soundfile.write(path, random.normal(0, 0.1, (round(seconds * rate), channels)), rate)
    return path


def write_files(folder, texts):
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8", newline="")
    return folder


def prepared_rows(folder):
    rows = [{**row, "split": path.stem} for path in folder.glob("*/*.jsonl") for row in read_rows(path)]
    return sorted(rows, key=lambda row: (row["audio_filepath"], row.get("offset", 0), row.get("channel", 0)))


def columns(rows, *keys):
    return [tuple(row.get(key) for key in keys) for row in rows]


def read_rows(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def edit_rows(path, **changes):
    write_rows(path, [{**row, **changes} for row in read_rows(path)])


def stored(run, name="last.ckpt"):
    return torch.load(run / name, weights_only=True)


def assert_same_weights(one, other, name="last.ckpt", atol=0.0):
    torch.testing.assert_close(stored(one, name)["state_dict"], stored(other, name)["state_dict"], atol=atol, rtol=0)


def logged(run, key):
    """One metric's values from the run's CSV logs, by step."""
    values = {}
    for path in sorted(run.glob("logs/*/metrics.csv")):
        rows = csv.DictReader(path.read_text().splitlines())
        values |= {int(row["step"]): float(row[key]) for row in rows if row.get(key)}
    return values
