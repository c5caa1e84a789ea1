"""What one loader worker delivers from each kind of file, and how much of a batch is padding.

    python benchmarks/feeding.py CORPUS [--json FILE]

CORPUS has the accents US and CN. Its first 200 US clips are written out as FLAC and as Opus, and read with
`accent/dauto`'s augmentation and no cache in memory. Rates are seconds of audio for each second of processor time.
"""

import argparse
import json
import tempfile
import time
from dataclasses import replace
from itertools import islice
from pathlib import Path

import soundfile
import torch

from speech_da.audio.clips import SAMPLE_RATE, read_clip
from speech_da.config import load_recipe
from speech_da.manifest import read_manifest, write_manifest
from speech_da.training import build_data
from speech_da.training.fit import ENDLESS

BATCHES = 48


def batches(corpus: Path, name: str, *overrides: str):
    recipe = load_recipe(name, ["objectives.start=0", "data.workers=0", *overrides])
    return islice(build_data(recipe, corpus, ENDLESS).train_dataloader(), BATCHES)


def padding(corpus: Path, name: str, match_lengths: bool) -> float:
    sizes = [
        (int(b.lengths.sum()), b.inputs.numel()) for b in batches(corpus, name, f"data.match_lengths={match_lengths}")
    ]
    return 1 - sum(heard for heard, _ in sizes) / sum(padded for _, padded in sizes)


def rate(corpus: Path, *overrides: str) -> float:
    loader = batches(corpus, "accent/no-adapt", "data.target=[]", "data.cache_megabytes=0", *overrides)
    start = time.process_time()
    return sum(int(batch.lengths.sum()) for batch in loader) / SAMPLE_RATE / (time.process_time() - start)


def copy_as(corpus: Path, folder: Path, suffix: str, **encoding: str) -> Path:
    (folder / "US").mkdir(parents=True)
    rows = read_manifest(corpus / "US" / "train.jsonl")[:200]
    for number, row in enumerate(rows):
        soundfile.write(folder / "US" / f"{number}{suffix}", read_clip(row), SAMPLE_RATE, **encoding)
    copies = [replace(row, audio_filepath=f"{number}{suffix}", offset=0.0) for number, row in enumerate(rows)]
    write_manifest(folder / "US" / "train.jsonl", copies)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--json", type=Path)
    arguments = parser.parse_args()
    torch.set_num_threads(1)  # as in a worker
    with tempfile.TemporaryDirectory() as folder:
        flac = copy_as(arguments.corpus, Path(folder, "flac"), ".flac")
        opus = copy_as(arguments.corpus, Path(folder, "opus"), ".opus", format="OGG", subtype="OPUS")
        cached = f"data.disk_cache={Path(folder, 'cache')}"
        rate(opus, cached)  # fills it
        rates = {"opus": rate(opus), "flac": rate(flac), "disk_cache": rate(opus, cached)}
    results = {
        "audio_seconds_a_second": rates,
        "padding": {
            f"{name}, match_lengths={matched}": padding(arguments.corpus, name, matched)
            for name in ("accent/dauto", "accent/paper")
            for matched in (False, True)
        },
    }
    print(text := json.dumps(results, indent=2))
    if arguments.json:
        arguments.json.write_text(text + "\n")


if __name__ == "__main__":
    main()
