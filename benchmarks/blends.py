"""Dev WER of a run's last checkpoint at several shares of its change, on its shift and on US speech.

    python benchmarks/blends.py OUT wav2vec2/mandarin/audio [--every 3] [--shares 0 0.5 1]

The cell is one that `shifts.py` has run in OUT. US speech is `passage`'s dev, which no model here was trained on.
"""

import argparse
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from shifts import MODELS, Benchmark
from torch import nn

from speech_da import checkpoint
from speech_da.inference import Recognizer
from speech_da.manifest import Utterance, read_manifest
from speech_da.terminal import format_table
from speech_da.text.scoring import error_rates, score_transcript


def in_halves(rows: list[Utterance]) -> list[Utterance]:
    """Two clips for each recording, since `passage`'s own are too short to give a model any context."""
    halves = []
    for _, group in groupby(rows, key=lambda row: row.audio_filepath):
        clips = list(group)
        for half in (clips[: len(clips) // 2], clips[len(clips) // 2 :]):
            seconds = half[-1].offset + half[-1].duration - half[0].offset
            halves.append(replace(half[0], duration=seconds, text=" ".join(clip.text for clip in half)))
    return halves


def weights_of(model: Recognizer) -> dict:
    return nn.ModuleDict({"encoder": model.encoder, "head": model.head}).state_dict()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("cell")
    parser.add_argument("--every", type=int, default=1, help="Score every Nth clip of the shift's dev.")
    parser.add_argument("--shares", type=float, nargs="+", default=[0, 0.5, 1])
    arguments = parser.parse_args()
    benchmark, (name, shift, _) = Benchmark(arguments.out, "dev", []), arguments.cell.split("/")
    us = in_halves(read_manifest(benchmark.speech / "passage/US/dev.jsonl"))
    devs = benchmark.rows(shift, "dev")[:: arguments.every], us
    model = Recognizer.load(benchmark.out / arguments.cell / "run" / checkpoint.LAST)
    start, weights = weights_of(Recognizer.load(MODELS[name])), weights_of(model)
    # A new adapter starts with its second matrix at zero.
    start |= {key: 0 * values for key, values in weights.items() if "adapter.up." in key}
    moved = {key: weights[key].clone() for key in start.keys() & weights.keys() if not start[key].equal(weights[key])}
    table = []
    for share in arguments.shares:
        for key, trained in moved.items():
            weights[key].copy_(start[key].lerp(trained, share))
        table.append([f"{share:.0%}"])
        for rows in devs:
            scores = [score_transcript(u.text, text, 0) for u, text in zip(rows, model.transcripts(rows), strict=True)]
            table[-1].append(f"{100 * error_rates(scores)['wer']:.1f}")
    print(format_table(["Share kept", shift, "US"], table))


if __name__ == "__main__":
    main()
