"""How a stream's delay trades against errors and processor time, beside the same recording transcribed whole.

    OMP_NUM_THREADS=1 python benchmarks/streams.py MODEL MANIFEST [--every 4] [--delays 0.5 1 2] [--cores 2]

Every so many clips are joined end to end, and fed in pieces of 20 ms. A word's wait runs from its end to the piece that
makes it final. The wait "with computing" is an estimate: it adds each step's processor time, divided by --cores.
"""

import argparse
import hashlib
import tempfile
import time
from pathlib import Path

import numpy as np
from long_recording import join

from speech_da.audio.clips import SAMPLE_RATE, read_clip
from speech_da.inference import Recognizer
from speech_da.manifest import read_manifest
from speech_da.terminal import format_table
from speech_da.text.scoring import error_rates, score_transcript
from speech_da.text.transcript import text_of

PIECE = SAMPLE_RATE // 50


class Stopwatch:
    """Processor time. Delays share most of their windows, so each is heard once, and charged every time."""

    def __init__(self, model: Recognizer) -> None:
        self.heard, self._spared = {}, 0.0
        self._hear, model._words_in_clips = model._words_in_clips, self._recall

    def __call__(self) -> float:
        return time.process_time() + self._spared

    def _recall(self, clips):
        (clip,) = clips
        if (key := (hashlib.sha256(clip.samples).digest(), clip.context_seconds)) in self.heard:
            self._spared += self.heard[key][1]
        else:
            start = time.process_time()
            self.heard[key] = self._hear(clips), time.process_time() - start
        return self.heard[key][0]


def streamed(model: Recognizer, samples: np.ndarray, delay: float, cores: int, watch: Stopwatch):
    """The words, each one's wait without and with computing, and the processor time."""
    stream, words, waits, ready, began = model.stream(delay=delay), [], [], 0.0, watch()
    for first in range(0, len(samples) + PIECE, PIECE):
        start, now = watch(), min(first + PIECE, len(samples)) / SAMPLE_RATE
        final = stream.feed(samples[first : first + PIECE]) if first < len(samples) else stream.finish()
        ready = max(ready, now) + (watch() - start) / cores
        words += final
        waits += [(now - word.end, ready - word.end) for word in final]
    return words, np.array(waits), watch() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--every", type=int, default=4)
    parser.add_argument("--first", type=int, help="take only so many clips")
    parser.add_argument("--delays", type=float, nargs="+", default=[0.5, 1, 2])
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--exact", action="store_true")
    arguments = parser.parse_args()
    model = Recognizer.load(arguments.model, fast=False if arguments.exact else None)
    with tempfile.TemporaryDirectory() as folder:
        rows = read_manifest(arguments.manifest)[:: arguments.every][: arguments.first]
        recording = join(rows, Path(folder, "joined.flac"))
        samples, start = read_clip(recording), time.process_time()
        whole, seconds = model.words(recording.audio_filepath), time.process_time() - start

    def row(name, words, seconds, *waits):
        wer = error_rates([score_transcript(recording.text, text_of(words), 0)])["wer"]
        return [name, f"{100 * wer:.1f}", f"{seconds / recording.duration:.2f}", *(f"{wait:.2f}" for wait in waits)]

    table, watch = [row("whole", whole, seconds)], Stopwatch(model)
    for delay in arguments.delays:
        words, waits, seconds = streamed(model, samples, delay, arguments.cores, watch)
        table.append(row(f"{delay:g}", words, seconds, *np.percentile(waits, [50, 90], axis=0).T.flat))
    print(f"{recording.duration / 60:.1f} minutes, {len(recording.text.split())} words")
    header = ["delay", "WER", "cores", "median wait", "90%", "median with computing", "90%"]
    print(format_table(header, table))


if __name__ == "__main__":
    main()
