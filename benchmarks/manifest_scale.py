"""How time and memory grow with a corpus's rows, for `prepare` and for getting ready to train.

    python benchmarks/manifest_scale.py [--rows 75000 750000] [--json FILE]

Each row has a file name of its own, which is a hard link to one of a few short clips. Each measurement
runs in a fresh process, and leaves out the imports, which do not depend on the rows.
"""

import argparse
import json
import multiprocessing
import os
import random
import resource
import string
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import soundfile

CLIPS_A_SPEAKER = 500


def write_corpus(folder: Path, rows: int) -> None:
    """The same rows as a table for `prepare`, and as a prepared corpus."""
    generator = random.Random(0)
    words = ["".join(generator.choices(string.ascii_lowercase, k=generator.randint(2, 8))) for _ in range(5000)]
    (folder / "US").mkdir()
    with (folder / "table.csv").open("w") as table, (folder / "US" / "train.jsonl").open("w") as manifest:
        table.write("audio,text,speaker,accent\n")
        for row in range(rows):
            speaker = f"speaker{row // CLIPS_A_SPEAKER}"
            path = folder / speaker / f"{row}.wav"
            if row % CLIPS_A_SPEAKER == 0:
                path.parent.mkdir()
                first, seconds = path, generator.randint(4, 7)
                soundfile.write(path, np.random.default_rng(row).normal(0, 0.1, 8000 * seconds), 8000)
            else:
                os.link(first, path)
            text = " ".join(generator.choices(words, k=12))
            table.write(f"{path},{text},{speaker},US\n")
            fields = {"audio_filepath": str(path), "duration": seconds, "text": text, "speaker": speaker}
            manifest.write(json.dumps(fields) + "\n")


def parse_only(folder: Path) -> dict[str, float]:
    """The yardstick for the machine's speed: the standard library parses each line, and nothing is checked."""
    with (folder / "US" / "train.jsonl").open() as manifest:
        return _measured(lambda: [json.loads(line) for line in manifest])


def ready_to_train(folder: Path) -> dict[str, float]:
    """From the manifest on disk to the first batch, with the checks that `train` makes."""
    from speech_da.config import load_recipe
    from speech_da.training import build_data

    def get_ready() -> None:
        data = build_data(load_recipe("accent/no-adapt", ["data.target=[]"]), folder)
        data.fingerprint()
        next(iter(data.train_dataloader()))

    return _measured(get_ready)


def prepare_table(folder: Path) -> dict[str, float]:
    from speech_da.data_prep.clips import Reading
    from speech_da.data_prep.prepare import Settings, prepare

    return _measured(lambda: prepare("table", folder / "table.csv", Reading(folder / "prepared"), Settings(), {}))


def _measured(work: Callable[[], object]) -> dict[str, float]:
    def peak_megabytes() -> float:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

    imported, start, cpu_start = peak_megabytes(), time.perf_counter(), time.process_time()
    work()
    return {
        "seconds": time.perf_counter() - start,
        "cpu_seconds": time.process_time() - cpu_start,
        "megabytes": peak_megabytes() - imported,
        "megabytes_with_imports": peak_megabytes(),
    }


def main() -> None:
    steps = {"parse_only": parse_only, "ready_to_train": ready_to_train, "prepare_table": prepare_table}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, nargs="+", default=[75_000, 750_000])
    parser.add_argument("--steps", nargs="+", choices=steps, default=list(steps))
    parser.add_argument("--json", type=Path)
    arguments = parser.parse_args()
    results: dict[str, dict[int, dict[str, float]]] = {step: {} for step in arguments.steps}
    for rows in arguments.rows:
        with tempfile.TemporaryDirectory() as folder:
            write_corpus(Path(folder), rows)
            for step, by_rows in results.items():
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                    figures = by_rows[rows] = process.submit(steps[step], Path(folder)).result()
                first = by_rows[arguments.rows[0]]
                cells = (f"{key} {value:.1f} (x{value / max(first[key], 1e-9):.1f})" for key, value in figures.items())
                print(f"{step}, {rows:,} rows: {', '.join(cells)}", flush=True)
    if arguments.json:
        arguments.json.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()
