"""Decoded clips on disk, for corpora that are compressed and too large for memory."""

import hashlib
import uuid
from contextlib import suppress
from pathlib import Path

import numpy as np

from speech_da.audio.clips import Samples, read_clip
from speech_da.manifest import Utterance


def read_through_cache(clip: Utterance, folder: Path) -> Samples:
    """The same samples as `read_clip`. Runs and ranks may share a folder, and a changed file is decoded again."""
    audio = Path(clip.audio_filepath)
    if not audio.is_file():
        return read_clip(clip)  # for its message
    status = audio.stat()
    key = (audio.resolve(), status.st_size, status.st_mtime_ns, clip.offset, clip.duration, clip.channel)
    name = hashlib.sha256(ascii(key).encode()).hexdigest()
    path = folder / name[:2] / f"{name[2:32]}.npy"
    with suppress(FileNotFoundError, EOFError, ValueError):  # absent, or cut short by a crash
        return np.load(path)
    samples = read_clip(clip)
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(unfinished := path.with_name(f".{uuid.uuid4().hex}.npy"), samples)
    try:
        unfinished.replace(path)
    except PermissionError:  # on Windows, while another worker reads the same samples from there
        unfinished.unlink()
    return samples
