"""Clips as a person hears them, and the sheet that goes with them."""

import io
from itertools import count
from pathlib import Path

import numpy as np
import soundfile

from speech_da.audio.clips import SAMPLE_RATE, read_clip
from speech_da.data_prep.formats.review import Review
from speech_da.data_prep.formats.review_sheet import clip_file, write_sheet
from speech_da.files import write_atomically
from speech_da.manifest import Utterance

_PEAK, _MOST_GAIN = 0.7, 10.0


def as_wav(row: Utterance) -> bytes:
    """What the model heard, at an even level, so that nobody has to reach for the volume between clips."""
    samples, file = read_clip(row), io.BytesIO()
    gain = _PEAK / max(float(np.abs(samples).max(initial=0)), _PEAK / _MOST_GAIN)
    soundfile.write(file, gain * samples, SAMPLE_RATE, "PCM_16", format="WAV")
    return file.getvalue()


def write_next_sheet(review: Review) -> Path | None:
    """After `take_sheets`, for any undecided clips that are on no sheet. A sheet is never written over."""
    rows = {
        clip_file(number, clip): clip
        for number, clip in enumerate(review.queue, start=1)
        if clip not in review.on_sheets and review.decision(clip).status in ("open", "skipped")
    }
    if not rows:
        return None
    for name, clip in rows.items():
        if not (review.folder / name).exists():
            with write_atomically(review.folder / name) as file:
                file.write(as_wav(review.to_play(clip)))
    paths = (review.folder / ("sheet.csv" if number == 1 else f"sheet-{number}.csv") for number in count(1))
    path = next(path for path in paths if not path.exists())
    write_sheet(path, {name: review.queue[clip].text or "" for name, clip in rows.items()})
    return path
