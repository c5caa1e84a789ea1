"""Knows a recording by its sound and not by its path, so that a copy is recognised and a folder may move."""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from enum import IntEnum
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

from speech_da.audio.files import in_threads, open_audio
from speech_da.audio.sndfile import SndfileReader
from speech_da.manifest import Utterance, speaker_key

SOUND_ID = "sound_id"  # a key of `Utterance.extra`, which stands in for audio that is not there
_PROBES, _PROBE_SECONDS = 16, 2
_FEW_FILES = 100
_SHARED_MARGIN = 0.1  # of the shorter clip: neighbours often overlap a little


def sound_id(row: Utterance) -> str:
    """Of the row's whole recording. Names, tags and lossless conversions do not change it; encoding anew does."""
    try:
        status = os.stat(row.audio_filepath)  # noqa: PTH116 (a Path would double the time)
    except (OSError, ValueError):
        return (row.extra or {}).get(SOUND_ID) or _digest_of(row.audio_filepath, None)  # which names the fault
    return _digest_of(row.audio_filepath, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


def clip_id(clip: Utterance) -> str:
    """The same for this stretch of this channel in every copy of its recording."""
    return _short_digest(f"{sound_id(clip)}|{clip.channel}|{clip.offset:.3f}|{clip.duration:.3f}")


def portable(clip: Utterance, **fields: object) -> Utterance:
    """As a row of a manifest in any folder, with its ids and any other `fields`."""
    extra = {**(clip.extra or {}), SOUND_ID: sound_id(clip), "clip_id": clip_id(clip), **fields}
    return replace(clip, audio_filepath=str(Path(clip.audio_filepath).absolute()), extra=extra)


class Shared(IntEnum):
    """What a clip has in common with other speech. Each step flatters a score more."""

    NOTHING = 0
    SPEAKER = 1
    RECORDING = 2
    SOUND = 3


class Speech:
    """Stretches of recordings, and who speaks in them. It holds no path, name or word, so a model can carry it."""

    def __init__(self, rows: Collection[Utterance] = ()) -> None:
        self._spans = defaultdict[str, set[tuple[int | None, float, float]]](set)  # channel, start and end
        self._speakers = set[str]()
        files = {row.audio_filepath: row for row in rows}
        sounds = dict(
            zip(files, (in_threads if len(files) > _FEW_FILES else map)(sound_id, files.values()), strict=True)
        )
        for row in rows:
            self._spans[sounds[row.audio_filepath]].add(
                (row.channel, round(row.offset, 2), round(row.offset + row.duration, 2))
            )
            if row.speaker:
                self._speakers.add(_speaker_id(row))

    def __bool__(self) -> bool:
        return bool(self._spans)

    def __or__(self, other: "Speech") -> "Speech":
        both = Speech()
        both._speakers = self._speakers | other._speakers
        for sound, spans in (*self._spans.items(), *other._spans.items()):
            both._spans[sound] |= spans
        return both

    def __contains__(self, clip: Utterance) -> bool:
        return self.shared_with(clip) == Shared.SOUND

    def shared_with(self, clip: Utterance) -> Shared:
        if not (spans := self._spans and self._spans.get(sound_id(clip))):
            return Shared.SPEAKER if self._has_speaker(clip) else Shared.NOTHING
        overlaps = (
            min(clip.offset + clip.duration, end) - max(clip.offset, start)
            > _SHARED_MARGIN * min(clip.duration, end - start)
            for channel, start, end in spans
            if channel == clip.channel or None in (channel, clip.channel)
        )
        return Shared.SOUND if any(overlaps) else Shared.RECORDING

    def shares(self, least: Shared, clip: Utterance) -> bool:
        """At least that much. A speaker's name answers without the audio being read."""
        return (least == Shared.SPEAKER and self._has_speaker(clip)) or self.shared_with(clip) >= least

    def to_json(self, with_speakers: bool = True) -> str:
        """A name can be guessed from its digest, so a file that is handed on leaves the speakers out."""
        recordings = {sound: sorted(spans, key=str) for sound, spans in sorted(self._spans.items())}
        return json.dumps({"recordings": recordings, "speakers": sorted(self._speakers) if with_speakers else []})

    @classmethod
    def from_json(cls, text: str | bytes) -> "Speech":
        stored, speech = json.loads(text), cls()
        speech._spans |= {sound: set(map(tuple, spans)) for sound, spans in stored["recordings"].items()}
        speech._speakers = set(stored["speakers"])
        return speech

    def _has_speaker(self, clip: Utterance) -> bool:
        return bool(clip.speaker) and _speaker_id(clip) in self._speakers


def _speaker_id(row: Utterance) -> str:
    return _short_digest(speaker_key(row.speaker))


def _short_digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


@lru_cache(maxsize=2**16)
def _digest_of(path: str, version: object) -> str:
    digest = hashlib.sha256()
    for part in _content(Path(path)):
        digest.update(part)
    return digest.hexdigest()[:16]


def _content(path: Path) -> Iterator[bytes]:
    """Lossy sound is taken as it is stored, since decoders round differently from one machine to the next."""
    with open_audio(path, until=0) as file:
        if isinstance(file, SndfileReader) and file.decodes_quickly:
            yield from _probes(file)
            return

    from speech_da.audio.ffmpeg import stored_packets  # slow to import, and many corpora never need it

    yield from stored_packets(path)


def _probes(file: SndfileReader) -> Iterator[bytes]:
    """All of a clip. Of a recording, the first sound in each sixteenth: a meeting's tracks are mostly silence."""
    size = _PROBE_SECONDS * file.samplerate
    yield f"{file.samplerate}|{file.channels}|{file.frames}".encode()
    step = max(size, -(-file.frames // _PROBES))
    for start, end in pairwise([*range(0, file.frames, step), file.frames]):
        for first in range(start, end, size):
            block = file.read(first / file.samplerate, min(size, end - first) / file.samplerate)
            if (block != block[:1]).any():
                yield str(first).encode() + (block + 0.0).astype("<f4").tobytes()  # -0.0 is 0.0
                break
