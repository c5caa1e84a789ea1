"""Audio in compressed formats, made with PyAV."""

from fractions import Fraction

import av
import numpy as np

CODER = {"aac_coder": "fast"}  # FFmpeg 9.1's default can hang on pure tones. Other codecs ignore this.


def sweep(rate, seconds=3.0):
    """Unlike a tone, it shows a read from the wrong place."""
    time = np.arange(round(rate * seconds)) / rate
    return 0.5 * np.sin(2 * np.pi * (200 * time + 100 * time**2))


def encode(path, samples, rate, codec, container=None, picture_seconds=0, title=None, **options):
    """`samples` are `[frames]` or `[frames, 2]`. `options` are the container's."""
    layout = "mono" if samples.ndim == 1 else "stereo"
    with path.open("wb") as file, av.open(file, "w", container, container_options=options) as out:
        if title:
            out.metadata["title"] = title
        sound = out.add_stream(codec, rate, CODER, layout=layout)
        sound.bit_rate = 48_000
        if picture_seconds:
            picture = out.add_stream("mpeg4", 1, width=16, height=16)
            for _ in range(picture_seconds):
                out.mux(picture.encode(av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))))
            out.mux(picture.encode(None))
        for start in range(0, len(samples), 1024):
            block = samples[start : start + 1024].astype(np.float32).reshape(1, -1)
            frame = av.AudioFrame.from_ndarray(block, "flt", layout)
            frame.rate, frame.pts, frame.time_base = rate, start, Fraction(1, rate)
            out.mux(sound.encode(frame))
        out.mux(sound.encode(None))
    return path
