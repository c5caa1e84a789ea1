"""Two cores against one, in wall time: on the start of a recording, and in `serve` with four callers. Run it alone.

python benchmarks/cores.py MODEL RECORDING MANIFEST_OF_CLIPS
"""

import argparse
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import torch
from serving import Served

from speech_da.inference import Recognizer
from speech_da.manifest import Utterance, read_manifest

SECONDS, CLIPS, CALLERS, TURNS = 180, 24, 4, 3


def speedup(by_cores: dict) -> float:
    """The first turn only warms up."""
    taken = dict.fromkeys(by_cores, 0.0)
    for turn in range(1 + TURNS):
        for cores, work in by_cores.items():
            start = time.perf_counter()
            work()
            taken[cores] += (time.perf_counter() - start) * bool(turn)
    return taken[1] / taken[2]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("model", "recording", "manifest"):
        parser.add_argument(name)
    arguments = parser.parse_args()
    model = Recognizer.load(arguments.model, "cpu")
    files = [Path(row.audio_filepath).read_bytes() for row in read_manifest(arguments.manifest)[:CLIPS]]

    def transcribe(cores: int) -> None:
        torch.set_num_threads(cores)
        model.transcripts([Utterance(arguments.recording, SECONDS)])

    def call(served: Served) -> None:
        with ThreadPoolExecutor(CALLERS) as callers:
            assert all(answer.is_success for answer in callers.map(served.post, files))

    print(f"One recording: {speedup({cores: partial(transcribe, cores) for cores in (1, 2)}):.2f}")
    services = {cores: Served(arguments.model, OMP_NUM_THREADS=str(cores)) for cores in (1, 2)}
    try:
        print(f"serve: {speedup({cores: partial(call, served) for cores, served in services.items()}):.2f}")
    finally:
        for served in services.values():
            served.process.terminate()


if __name__ == "__main__":
    main()
