"""How well speakers are counted in recordings joined from one to six of them, and held out where none is named.

    python benchmarks/voices.py count MODEL passage/*/test.jsonl sentences/CN/test.jsonl
    python benchmarks/voices.py hold-out sentences/CN/train.jsonl

Each recording takes its speakers from one manifest, so that the microphone gives little away.
"""

import argparse
import random
import tempfile
import time
from collections import Counter, defaultdict
from itertools import chain
from pathlib import Path

import numpy as np
import soundfile

from speech_da.adaptation.inputs import Given
from speech_da.adaptation.segment import segment
from speech_da.audio.clips import SAMPLE_RATE, read_clip
from speech_da.audio.identity import Speech
from speech_da.config import load_recipe
from speech_da.data.checks import Limits
from speech_da.evaluation.speakers import speaker_errors
from speech_da.inference import Recognizer
from speech_da.manifest import Utterance, read_manifest, seconds, take
from speech_da.speakers.diarising import with_speakers
from speech_da.speakers.naming import Naming
from speech_da.terminal import format_table
from speech_da.text import Vocabulary
from speech_da.text.transcript import shifted, text_of

SPEAKERS_A_MANIFEST, SECONDS_A_SPEAKER, TURN_SECONDS, RECORDINGS = 8, 40, 5, 16


def turns_in(manifest: Path, model: Recognizer) -> dict[str, list]:
    """By speaker, each turn's samples and words. A turn is heard once, and then joined in many ways."""
    rows, turns = defaultdict(list), defaultdict(list)
    for row in read_manifest(manifest):
        rows[row.speaker].append(row)
    for speaker in list(rows)[:SPEAKERS_A_MANIFEST]:
        left = iter(take(rows[speaker], SECONDS_A_SPEAKER))
        while some := take(left, TURN_SECONDS):
            samples = np.concatenate(list(map(read_clip, some)))
            turns[speaker].append((samples, model.words(samples, sample_rate=SAMPLE_RATE)))
    return turns


def count(model: str, manifests: list[Path], folder: Path) -> None:
    recognizer, draw, table = Recognizer.load(model), random.Random(0), []
    pools = [turns_in(manifest, recognizer) for manifest in manifests]
    for people in range(1, 7):
        found, errors, spent, heard = Counter(), np.zeros(2), 0.0, 0.0
        for number in range(RECORDINGS):
            pool = draw.choice([pool for pool in pools if len(pool) >= people])
            turns = [(name, *turn) for name in draw.sample(list(pool), people) for turn in pool[name]]
            parts, words, said = [], [], []
            for name, samples, own in draw.sample(turns, len(turns)):
                words += shifted(own, sum(map(len, parts)) / SAMPLE_RATE)
                said += [(word.text, name) for word in own]
                parts += [samples, np.zeros(round(draw.uniform(0.2, 1) * SAMPLE_RATE), np.float32)]
            soundfile.write(path := folder / f"{number}.wav", np.concatenate(parts), SAMPLE_RATE)
            recording, began = Utterance(str(path), sum(map(len, parts)) / SAMPLE_RATE), time.process_time()
            named = with_speakers(recording, {None: words}, None, Naming())
            spent, heard = spent + time.process_time() - began, heard + recording.duration
            found[np.sign(len({word.speaker for word in named}) - people)] += 1
            errors += speaker_errors(said, text_of(named), [word.speaker for word in named])
        figures = [people, found[0], found[-1], found[1], f"{errors[0] / errors[1]:.1%}", f"{heard / spent:.0f}"]
        table.append(list(map(str, figures)))
    print(format_table(["Speakers", "Right", "Too few", "Too many", "Wrong speaker", "Times real time"], table))


def hold_out(manifest: Path, folder: Path) -> None:
    """Each clip becomes a file of its own, so that only its sound tells who speaks."""
    truth, rows, table = {}, [], []
    for number, row in enumerate(read_manifest(manifest)):
        soundfile.write(path := folder / f"{number}.wav", samples := read_clip(row), SAMPLE_RATE)
        rows.append(Utterance(str(path), len(samples) / SAMPLE_RATE))
        truth[str(path)] = row.speaker
    for seed in range(3):
        recipe = load_recipe("adapt/conformer", [f"seed={seed}", "adapt.vad=false"])
        clips = segment(Given(rows), recipe, Speech(), None, Limits(Vocabulary(), 30, None), teaches=True)
        judges, trained = (Counter(truth[u.audio_filepath] for u in each) for each in (clips.held_out, clips.target))
        voices = len({u.speaker for u in chain(clips.held_out, clips.target)})
        leaked = [u for u in clips.target if truth[u.audio_filepath] in judges]
        figures = [seed, voices, len(judges), len(judges.keys() & trained.keys()), f"{seconds(leaked):.0f}"]
        table.append([*map(str, figures), f"{seconds(clips.target):.0f}"])
    print(format_table(["Seed", "Voices", "People who judge", "Also trained on", "For seconds", "Of"], table))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=("count", "hold-out"))
    parser.add_argument("given", nargs="+", help="For count, the model first. Then manifests that name speakers.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.task == "count":
            count(arguments.given[0], list(map(Path, arguments.given[1:])), Path(folder))
        else:
            hold_out(Path(arguments.given[0]), Path(folder))


if __name__ == "__main__":
    main()
