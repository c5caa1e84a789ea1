"""How `adapt`'s time and memory grow with the folder, when it hears its usual hour and when it hears all.

    python benchmarks/hours_of_audio.py [--hours 10 100] [--set KEY=VALUE]

The folder holds ten-minute recordings, each the same read speech from another starting point. The model is tiny and
has random weights, so what is measured is the work around it: finding speech, storing labels and feeding batches.
"""

import argparse
import json
import sys
import tempfile
import time
from importlib.resources import files
from pathlib import Path

import numpy as np
import soundfile
import torch
from adapt_process import run_adapt
from random_models import FAMILIES, save_random_model

from speech_da.audio.clips import SAMPLE_RATE
from speech_da.terminal import format_table

RECORDING_MINUTES, PAUSE_SECONDS = 10, 1.5


def write_folder(folder: Path, hours: float) -> None:
    clips = sorted(str(path) for path in (files("speech_da.export") / "speech").iterdir() if path.name.endswith("flac"))
    pause = np.zeros(round(PAUSE_SECONDS * SAMPLE_RATE))
    speech = np.concatenate([part for clip in clips for part in (soundfile.read(clip)[0], pause)])
    folder.mkdir()
    recording = np.resize(speech, 60 * RECORDING_MINUTES * SAMPLE_RATE)
    for number in range(round(60 * hours / RECORDING_MINUTES)):  # a copy would be known, and heard once
        soundfile.write(folder / f"{number}.wav", np.roll(recording, number), SAMPLE_RATE)


def measure(model: Path, audio: Path, run: Path, settings: list[str]) -> list[str]:
    began = time.perf_counter()
    status, usage = run_adapt([str(model), "--target", str(audio), "--out", str(run), "--rounds", "3"], settings)
    if status:
        sys.exit("`adapt` failed.")
    minutes = (time.perf_counter() - began) / 60
    used = json.loads((run / "results.json").read_text())["adaptation"]["minutes"]["target"] / 60
    stored = sum(path.stat().st_size for path in run.glob("*.jsonl"))
    return [f"{used:.1f}", f"{minutes:.1f}", f"{usage.ru_maxrss / 2**20:.2f}", f"{stored / 2**20:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--hours", type=float, nargs="+", default=[10, 100])
    parser.add_argument("--set", action="append", default=[], help="Passed to `adapt`.")
    arguments, rows = parser.parse_args(), []
    # A random model never beats its start, which would end the run a round early.
    usual = ["adapt.batch_seconds=60", "adapt.max_passes=1", "selection.patience=3", *arguments.set]
    with tempfile.TemporaryDirectory() as temporary:
        model = save_random_model(Path(temporary, "model"), FAMILIES["wav2vec2"], True, torch.device("cpu"))
        for hours in arguments.hours:
            write_folder(audio := Path(temporary, f"{hours:g}"), hours)
            for name, settings in {"an hour": usual, "all": [*usual, f"adapt.minutes={60 * hours}"]}.items():
                rows.append([f"{hours:g}", name, *measure(model, audio, Path(f"{audio} {name}"), settings)])
                print(*rows[-1], file=sys.stderr)
    print(format_table(["Hours given", "Hears", "Hours of speech used", "Minutes", "Peak GB", "Manifests' MB"], rows))


if __name__ == "__main__":
    main()
