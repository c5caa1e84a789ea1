"""Kaldi data folders: `wav.scp`, and any of `text`, `segments`, `utt2spk`, `spk2age` and `utt2accent`."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from speech_da.data_prep.clips import Clip, Corpus, Reading
from speech_da.data_prep.columns import channel_number, seconds, span, years
from speech_da.data_prep.formats.commands import require_permission, run_command
from speech_da.data_prep.sources import AudioFinder
from speech_da.errors import InputError
from speech_da.files import read_lines
from speech_da.manifest import split_named


class Entry(NamedTuple):
    value: str
    origin: str


def read(source: Path, reading: Reading) -> Iterator[Clip]:
    """`source` is a data folder, or holds several, as `data/` holds `train/` and `test/`."""
    source = source if source.is_dir() else source.parent
    listings = sorted(source.glob("wav.scp")) or sorted(source.glob("[!.]*/wav.scp"))
    if not listings:
        raise InputError(f"{source}: holds no wav.scp. Give a Kaldi data folder, or the folder above several.")
    for listing in listings:
        yield from _read_folder(listing, reading)


def read_entries(path: Path, reading: Reading) -> dict[str, Entry]:
    """A file of `key value` lines. One that does not exist is empty."""
    entries: dict[str, Entry] = {}
    for number, line in read_lines(path) if path.exists() else ():
        if fields := line.split(maxsplit=1):
            entry = Entry("".join(fields[1:]).strip(), f"{path}:{number}")
            if (first := entries.setdefault(fields[0], entry)).value != entry.value:
                reading.problems.append(f"{entry.origin}: {fields[0]} is also on {first.origin}. Keep one.")
    return entries


def _read_folder(listing: Path, reading: Reading) -> Iterator[Clip]:
    folder = listing.parent
    recordings = read_entries(listing, reading)
    for value, origin in recordings.values():
        if value.endswith("|"):
            require_permission(value, origin, reading)
    finder = AudioFinder(listing, (entry.value for entry in recordings.values()), reading.audio_root)
    segments, texts, speakers, ages, accents, speakers_accents = (
        read_entries(folder / name, reading)
        for name in ("segments", "text", "utt2spk", "spk2age", "utt2accent", "spk2accent")
    )

    @cache
    def audio(recording: str) -> str:
        if recording not in recordings:
            raise InputError(f"recording {recording} is not in {listing}. Add it or remove this line.")
        name = recordings[recording].value
        if not name or re.search(r"\.ark:\d+$", name):
            raise InputError(f"{name!r} is not an audio file. Give each recording a file, or a command that ends in |.")
        return run_command(name.removesuffix("|"), reading) if name.endswith("|") else finder.path(name)

    utterances = segments or recordings
    for name, (value, origin) in utterances.items():
        with reading.row(origin):
            recording, offset, duration, channel = _segment(value) if segments else (name, None, 0.0, None)
            speaker, text = _value(speakers, name), _value(texts, name)
            label = _value(accents, name) or _value(speakers_accents, speaker)
            clip = Clip(audio(recording), origin, text, speaker or None)
            clip.offset, clip.duration, clip.channel = offset, duration, channel
            clip.labels, clip.split = (label,) if label else (), split_named(folder.name)
            clip.age = years(_value(ages, speaker))
            yield clip
    for name, entry in texts.items():
        if name not in utterances:
            where = "segments" if segments else "wav.scp"
            reading.problems.append(f"{entry.origin}: {name} is not in {where}. Add it there or remove this line.")


def _segment(line: str) -> tuple[str, float, float, int | None]:
    """The recording, offset, duration and channel. An end of -1 is the recording's end."""
    if len(fields := line.split()) not in (3, 4):
        raise InputError("not a segment. Write: UTTERANCE RECORDING START END.")
    start = seconds(fields[1], "the start") or 0.0
    duration = 0.0 if re.fullmatch(r"-1(\.0*)?", fields[2]) else span(start, seconds(fields[2], "the end") or 0.0)
    return fields[0], start, duration, channel_number(fields[3]) if fields[3:] else None


def _value(entries: dict[str, Entry], key: str | None) -> str | None:
    return entries[key].value if key in entries else None


CORPUS = Corpus(read, options=("audio_root", "allow_commands"))
