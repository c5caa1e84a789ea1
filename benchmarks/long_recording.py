"""WER on clips, beside the same clips joined into one recording.

    python benchmarks/long_recording.py MODEL MANIFEST [--every 4] [--repeat 1] [--pause 0] [--no-vad]

Every so many clips are joined end to end, with --pause seconds of faint noise after each. --repeat makes the recording
that many times as long, to show that the peak memory stays.
"""

import argparse
import json
import resource
import tempfile
from pathlib import Path

import numpy as np
import soundfile

from speech_da.audio.clips import SAMPLE_RATE, read_clip
from speech_da.inference import Recognizer
from speech_da.manifest import Utterance, read_manifest
from speech_da.text.scoring import error_rates


def join(rows: list[Utterance], path: Path, pause: float = 0.0) -> Utterance:
    random = np.random.default_rng(0)
    with soundfile.SoundFile(path, "w", SAMPLE_RATE, 1) as file:
        for row in rows:
            file.write(read_clip(row).clip(-1, 1))
            file.write(random.normal(0, 0.001, round(pause * SAMPLE_RATE)))
        return Utterance(str(path), file.frames / SAMPLE_RATE, text=" ".join(row.text for row in rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--every", type=int, default=4)
    parser.add_argument("--repeat", type=int, default=1)
    parser.add_argument("--pause", type=float, default=0.0)
    parser.add_argument("--no-vad", action="store_true")
    arguments = parser.parse_args()
    model = Recognizer.load(arguments.model, vad=False if arguments.no_vad else None)
    rows = read_manifest(arguments.manifest)[:: arguments.every]
    with tempfile.TemporaryDirectory() as folder:
        recording = join(rows * arguments.repeat, Path(folder, "joined.flac"), arguments.pause)
        results = {"minutes": recording.duration / 60, "wer": error_rates(model.score([recording]))["wer"]}
    results["peak_megabytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    results["wer_of_clips"] = error_rates(model.score(rows))["wer"]
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
