"""The wall time from a command to its first words, for a short file and a model that is in the hub's cache.

python benchmarks/start_up.py MODEL CLIP
"""

import subprocess
import sys
import time
from statistics import median

TURNS = 3
PIPELINE = """import sys, soundfile, transformers
print(transformers.pipeline("automatic-speech-recognition", sys.argv[1])(soundfile.read(sys.argv[2])[0])["text"])"""
SIDES = {
    "transformers": ["-c", PIPELINE],
    "speech-da": ["-m", "speech_da", "transcribe"],
    "speech-da --exact": ["-m", "speech_da", "transcribe", "--exact"],
}


def seconds_to_words(arguments: list[str]) -> float:
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, "-u", *arguments], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as run:
        assert run.stdout.readline().strip()
        return time.perf_counter() - start


if __name__ == "__main__":
    turns = [
        {side: seconds_to_words([*command, *sys.argv[1:]]) for side, command in SIDES.items()} for _ in range(TURNS)
    ]
    for side in SIDES:
        print(f"{side}: {median(turn[side] for turn in turns):.1f} s")
