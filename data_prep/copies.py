"""Finds the files that hold the same recording, reading as little of them as it can."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping

from speech_da.audio.files import in_threads, open_audio
from speech_da.audio.identity import sound_id
from speech_da.audio.sndfile import SndfileReader
from speech_da.errors import InputError
from speech_da.manifest import Utterance

_GLIMPSE_SECONDS = 0.005


def find_copies(seconds: Mapping[str, float]) -> dict[str, str]:
    """From each file's length. Every file that has a copy, with the first path among its copies."""
    groups = _alike(seconds, (round(length, 6) for length in seconds.values()))
    for key in (_glimpse, lambda path: sound_id(Utterance(path, 0.0))):  # among a million clips, all lengths recur
        paths = [path for group in groups for path in group]
        keys = zip((round(seconds[path], 6) for path in paths), in_threads(_or_path(key), paths), strict=True)
        groups = _alike(paths, keys)
    return {path: first for first, *others in map(sorted, groups) for path in (first, *others)}


def _alike(paths: Iterable[str], keys: Iterable[Hashable]) -> list[list[str]]:
    groups = defaultdict(list)
    for path, key in zip(paths, keys, strict=True):
        groups[key].append(path)
    return [group for group in groups.values() if len(group) > 1]


def _glimpse(path: str) -> int | None:
    """Of a few samples in the middle, where they can be had without decoding."""
    with open_audio(path, until=0) as file:
        if isinstance(file, SndfileReader) and file.decodes_quickly:
            samples = file.read(file.frames // 2 / file.samplerate, _GLIMPSE_SECONDS)
            return hash((samples + 0.0).tobytes())  # -0.0 is 0.0
    return None


def _or_path(key: Callable[[str], Hashable]) -> Callable[[str], Hashable]:
    """A file that cannot be read is like no other."""

    def guarded(path: str) -> Hashable:
        try:
            return key(path)
        except InputError:
            return path

    return guarded
