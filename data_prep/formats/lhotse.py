"""Lhotse manifests, as JSON or JSON Lines, gzipped or not: cuts, or recordings with their supervisions."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from speech_da.data_prep.clips import Clip, Corpus, Reading
from speech_da.data_prep.columns import listing_split, seconds, span, years
from speech_da.data_prep.formats.commands import require_permission, run_command
from speech_da.data_prep.sources import AudioFinder, find_files
from speech_da.errors import InputError
from speech_da.files import open_text, read_lines

log = logging.getLogger(__name__)

MAX_JSON_CHARACTERS = 500_000_000  # a JSON list is read whole; JSON Lines have no limit
# These change the sound and keep its times. So does Resample, which happens here anyway.
_EFFECTS = {
    "Clipping",
    "Compress",
    "DereverbWPE",
    "LoudnessNormalization",
    "Narrowband",
    "ReverbWithImpulseResponse",
    "Volume",
}

Json = dict[str, Any]


def read(source: Path, reading: Reading) -> Iterator[Clip]:
    if source.is_dir():
        paths = find_files(source, "*.json*")
        manifests = [p for p in paths if "recordings" in p.name] or [p for p in paths if "cut" in p.name]
        if not manifests:
            raise InputError(f"{source}: holds no file named for recordings or cuts. Name the manifest itself.")
    else:
        manifests = [source.with_name(source.name.replace("supervisions", "recordings"))]
    for path in manifests:
        yield from _read_manifest(path, reading)


def _read_manifest(path: Path, reading: Reading) -> Iterator[Clip]:
    """`path` holds cuts or recordings."""
    names = []
    for origin, item in _items(path, Reading(reading.out)):  # a first look: nothing is run before all is allowed
        with _shape(origin, Reading(reading.out)):
            names += [(origin, s["type"], str(s["source"])) for s in item.get("recording", item)["sources"]]
    for origin, kind, name in names:
        if kind == "command":
            require_permission(name, origin, reading)
    finder = AudioFinder(path, (name for _, _, name in names), reading.audio_root)
    split = listing_split(path)

    @cache
    def audio(kind: str, name: str) -> str:
        if kind not in ("file", "command"):
            raise InputError(f"its audio is of type {kind!r}. Save it to files first, with lhotse's save_audios.")
        return run_command(name, reading) if kind == "command" else finder.path(name)

    @cache
    def allow_transform(name: str) -> None:
        if name in _EFFECTS:
            log.warning("%s: its transform %s is not applied. The audio is read as it is stored.", path, name)
        elif name != "Resample":
            raise InputError(
                f"its recording has the transform {name}, which may change its times. Use the manifest from before it."
            )

    def clip(origin: str, recording: Json, cut: Json, supervision: Json) -> Clip:
        for transform in recording.get("transforms") or ():
            allow_transform(transform["name"])
        source, channel = _source(recording, supervision.get("channel", cut.get("channel")))
        found = Clip(audio(source["type"], source["source"]), origin, split=split, channel=channel)
        if timed := supervision or cut:
            start = float(cut.get("start", 0)) + float(supervision.get("start", 0))  # a supervision's is within its cut
            found.offset = seconds(round(start, 6), "the start")
            found.duration = span(0, seconds(timed["duration"], "the duration") or 0)
        custom, speaker, text = supervision.get("custom") or {}, supervision.get("speaker"), supervision.get("text")
        found.text, found.speaker = text, None if speaker is None else str(speaker)
        found.labels = (str(custom["accent"]),) if custom.get("accent") else ()
        found.age = years(str(custom.get("age")))
        return found

    recordings: dict[str, tuple[str, Json]] = {}
    for origin, item in _items(path, reading):
        with _shape(origin, reading):
            if "sources" in item:
                recordings[item["id"]] = origin, item
            elif "recording" not in item:
                raise InputError(f"a {item.get('type', 'row')} without a recording. Give plain cuts, or recordings.")
            else:
                yield from [clip(origin, item["recording"], item, each) for each in item.get("supervisions") or [{}]]

    supervised = set()
    supervisions = path.with_name(path.name.replace("recordings", "supervisions"))
    for origin, item in _items(supervisions, reading) if supervisions != path and supervisions.exists() else ():
        with _shape(origin, reading):
            if item["recording_id"] not in recordings:
                raise InputError(f"recording {item['recording_id']} is not in {path}. Add it or remove this row.")
            supervised.add(item["recording_id"])
            yield clip(origin, recordings[item["recording_id"]][1], {}, item)
    for name, (origin, recording) in recordings.items():
        if name not in supervised:
            with _shape(origin, reading):
                yield clip(origin, recording, {}, {})


def _source(recording: Json, channels: int | list[int] | None) -> tuple[Json, int | None]:
    """Lhotse numbers channels across all of a recording's files. Returns the file, and the channel within it."""
    every = [channel for source in recording["sources"] for channel in source["channels"]]
    wanted = every if channels is None else channels if isinstance(channels, list) else [channels]
    for source in recording["sources"]:
        if set(wanted) == set(source["channels"]):
            return source, None
        if len(wanted) == 1 and wanted[0] in source["channels"]:
            return source, source["channels"].index(wanted[0])
    raise InputError(f"channels {wanted} are neither one channel nor one file of its recording. Give it one channel.")


def _items(path: Path, reading: Reading) -> Iterator[tuple[str, Json]]:
    if ".jsonl" in path.name.lower():
        for number, line in read_lines(path):
            if line.strip():
                with _shape(origin := f"{path}:{number}", reading):
                    yield origin, json.loads(line)
        return
    with open_text(path) as file:
        text = file.read(MAX_JSON_CHARACTERS + 1)
    if len(text) > MAX_JSON_CHARACTERS:
        raise InputError(f"{path}: over the limit of {MAX_JSON_CHARACTERS:,} characters. Save it as .jsonl.gz.")
    try:
        items = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not JSON ({error}). Save it from lhotse as .jsonl.gz.") from None
    for number, item in enumerate(items if isinstance(items, list) else [items], start=1):
        yield f"{path}, item {number}", item


@contextmanager
def _shape(origin: str, reading: Reading) -> Iterator[None]:
    """Like `Reading.row`, and also for JSON that is not as lhotse writes it."""
    with reading.row(origin):
        try:
            yield
        except InputError:
            raise
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            raise InputError(
                f"not a lhotse cut, recording or supervision ({cause}). Save it again from lhotse."
            ) from None


CORPUS = Corpus(read, options=("audio_root", "allow_commands"))
