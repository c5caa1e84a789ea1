"""Copies a manifest's speech as a noisy telephone would carry it: a shift that no setting was tuned on.

    python benchmarks/noisy_phone.py MANIFEST OUT_DIR --minutes 30

The copy has white noise at 15 dB SNR, only the band from 300 to 3400 Hz, and 8 kHz mu-law samples. With --clean it has
only the last.
"""

import argparse
import random
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile
import soxr

from speech_da.audio.clips import SAMPLE_RATE, read_clip
from speech_da.manifest import read_manifest, take, write_manifest

PHONE_RATE, BAND, SNR_DB = 8000, (300, 3400), 15


def through_phone(samples: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    spectrum = np.fft.rfft(samples + generator.normal(0, samples.std() * 10 ** (-SNR_DB / 20), len(samples)))
    hertz = np.fft.rfftfreq(len(samples), 1 / SAMPLE_RATE)
    spectrum[(hertz < BAND[0]) | (hertz > BAND[1])] = 0
    narrow = np.fft.irfft(spectrum, len(samples))[:: SAMPLE_RATE // PHONE_RATE]
    return 0.9 * narrow / np.abs(narrow).max()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--clean", action="store_true")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True)
    rows, generator, copies = read_manifest(arguments.manifest), np.random.default_rng(0), []
    for number, row in enumerate(take(random.Random(0).sample(rows, len(rows)), 60 * arguments.minutes)):
        name = f"{number:05}.wav"
        samples = read_clip(row)
        narrow = (
            soxr.resample(samples, SAMPLE_RATE, PHONE_RATE) if arguments.clean else through_phone(samples, generator)
        )
        soundfile.write(arguments.out / name, narrow.clip(-1, 1), PHONE_RATE, subtype="ULAW")
        copies.append(replace(row, audio_filepath=name, offset=0.0, accent="phone"))
    write_manifest(arguments.out / "manifest.jsonl", copies)


if __name__ == "__main__":
    main()
