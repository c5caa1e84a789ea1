"""Small domains of texts and images, in which a test knows the right answers."""

import csv

import numpy as np
from PIL import Image

from speech_da.config import load_recipe

SMALL = [
    "classifier.hidden_sizes=16",
    "classifier.input_dropout=0.2",
    "objectives.adversarial.hidden_size=8",
    "data.batch_size=16",
    "trainer={max_steps: 40, validate_every_steps: 10, precision: 32, accelerator: cpu}",
]
TOPICS = {"books": "plot author page novel", "kitchen": "pan knife oven lid"}
MOODS = {"good": "great love fine", "bad": "awful hate poor"}


def small_recipe(name, *overrides):
    return load_recipe(name, [*SMALL, *overrides])


def small_flags(*overrides):
    return [part for setting in [*SMALL, *overrides] for part in ("--set", setting)]


def review_rows(count=100):
    """Text, label and domain. Two words of each text give its label away."""
    random, rows = np.random.default_rng(0), []
    for domain, topic in TOPICS.items():
        for number in range(count):
            label = list(MOODS)[number % 2]
            words = [*random.choice(topic.split(), 4), *random.choice(MOODS[label].split(), 2), f"n{number}"]
            rows.append([" ".join(random.permutation(words)), label, domain])
    return rows


def write_table(path, rows, header=("text", "label", "domain"), **dialect):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows([header, *rows])
    return path


def make_images(folder):
    """A bar across or down, on a dark ground or a grey one."""
    random = np.random.default_rng(0)
    for domain, ground in (("dark", 0), ("grey", 60)):
        for label in ("across", "down"):
            (folder / domain / label).mkdir(parents=True)
            for number in range(20):
                pixels = (ground + random.integers(0, 40, (8, 8))).astype(np.uint8)
                pixels[3:5] = 255
                Image.fromarray(pixels if label == "across" else pixels.T).save(
                    folder / domain / label / f"{number}.png"
                )
    return folder
