"""Transcripts that stand in for a model: a results file, or a folder that `transcribe --out` or another tool wrote."""

import json
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile
from operator import eq
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from speech_da.audio.files import DURATION_SLACK_SECONDS
from speech_da.audio.identity import Shared, sound_id
from speech_da.data_prep.clips import Reading
from speech_da.data_prep.formats.subtitles import read_cues
from speech_da.errors import InputError, bullet_list, raise_problems
from speech_da.evaluation.speakers import from_runs
from speech_da.evaluation.written import Transcript, Written
from speech_da.files import open_text, visible_files
from speech_da.manifest import Utterance
from speech_da.typed import spoken, turns
from speech_da.typed_files import SUFFIXES, read_typed

_FORMATS = (".json", ".vtt", ".srt", ".docx", ".txt")  # those with the best times first
_SIGNS_OF_A_MODEL = ("*.ckpt", "*.onnx", "*.safetensors", "config.json", "recipe.yaml", ".unfinished")


def is_saved(name: str | os.PathLike[str]) -> bool:
    """Whether it names transcripts, and not a model."""
    path = Path(name)
    if not os.path.isdir(path):  # noqa: PTH112 (Path's own test raises on a name that is too long)
        return path.suffix.lower() == ".json"
    is_model = any(next(path.glob(sign), None) for sign in _SIGNS_OF_A_MODEL)
    return not is_model and any(file.suffix.lower() in _FORMATS for file in visible_files(path))


def read_saved(name: str | os.PathLike[str], rows: Sequence[Utterance]) -> Written:
    """Every row must have its transcript: leaving one out would change the test."""
    path = Path(name)
    return _from_folder(path, rows) if path.is_dir() else _from_results(path, rows)


def _from_results(path: Path, rows: Sequence[Utterance]) -> Written:
    results = _read_json(path)
    stored = results.get("utterances")
    if "format_version" not in results or not isinstance(stored, list) or not all(map(_is_scored_row, stored)):
        raise InputError(f"{path}: holds no transcripts from `evaluate --json`. Name such a file, or their folder.")
    by_recording = defaultdict(list)
    for each in stored:  # results from before sounds had ids know only names
        by_recording[each.get("sound_id") or PurePath(each["audio_filepath"]).name, each.get("channel")].append(each)

    def own(row: Utterance) -> dict[str, Any] | None:
        keys = sound_id(row), PurePath(row.audio_filepath).name
        same = [
            each
            for key in keys
            for each in by_recording[key, row.channel]
            if abs(each["offset"] - row.offset) < 0.01 and abs(each["duration"] - row.duration) < DURATION_SLACK_SECONDS
        ]
        nearest = _nearest(row, same, lambda each: each["audio_filepath"])
        is_sure = nearest and ("sound_id" in nearest[0] or len({each["audio_filepath"] for each in nearest}) == 1)
        return nearest[0] if is_sure else None

    matches = list(map(own, rows))
    if lacking := [row.name for row, match in zip(rows, matches, strict=True) if not match]:
        raise InputError(
            f"{path}: has no transcript of {len(lacking)} of the {len(rows)} clips. Score the clips that it was made "
            f"from, or name the model.{bullet_list(lacking)}"
        )
    found = list(filter(None, matches))
    transcripts = [
        Transcript(
            each.get("transcript", each["hypothesis"]), each.get("times", ()), None, from_runs(each.get("turns"))
        )
        for each in found
    ]
    decoding = results.get("decoding", {})
    return Written(
        transcripts=transcripts,
        shared=[
            Shared.SOUND if each.get("trained_on") else Shared.SPEAKER if each.get("same_speaker") else Shared.NOTHING
            for each in found
        ],
        decoding={**decoding, "saved": str(path)},
        can_write=_writes([results.get("writable_letters", ""), *(each.text for each in transcripts)]),
        terms=results.get("terms", {}).get("listed") or decoding.get("hot_words", []),
        selection=results.get("selection"),
    )


def _is_scored_row(row: object) -> bool:
    kinds = {"audio_filepath": str, "hypothesis": str, "offset": int | float, "duration": int | float}
    return isinstance(row, dict) and all(isinstance(row.get(key), kind) for key, kind in kinds.items())


def _from_folder(folder: Path, rows: Sequence[Utterance]) -> Written:
    by_name = defaultdict(list)
    for file in visible_files(folder):
        by_name[file.name.casefold()].append(file)
    problems, owners, transcripts = [], dict[Path, Utterance](), []
    for row in rows:
        names = _names(row)
        files = _nearest(row, [file for name in names for file in by_name[name.casefold()]], str)
        if not files:
            problems.append(f"{folder}: has no transcript of {row.name}. Add {names[-1]}, or a .json, .srt or .vtt.")
        elif len({file.parent for file in files}) > 1:
            problems.append(f"{folder}: {files[0]} and {files[-1]} may both be of {row.name}. Name one's folder.")
        elif _is_reference(files[0], row):
            problems.append(f"{files[0]}: is the reference itself. Name the folder that a recogniser wrote.")
        elif _sound(other := owners.setdefault(files[0], row)) != _sound(row):
            problems.append(f"{files[0]}: cannot be of both {other.name} and {row.name}. Give each its own transcript.")
        else:
            transcripts.append(_read(files[0], row))
    raise_problems(problems)
    writes = _writes(each.text for each in transcripts)
    return Written(transcripts, [Shared.NOTHING] * len(rows), {"saved": str(folder)}, writes)


def _names(row: Utterance) -> list[str]:
    """Those that `transcribe --out` may have given its transcript, the most exact first."""
    audio = PurePath(row.audio_filepath)
    times = f".{round(row.offset, 3):.10g}-{round(row.offset + row.duration, 3):.10g}s"
    side = "" if row.channel is None else f".channel{row.channel}"
    return [
        f"{stem}{part}{side}{suffix}"
        for part in ([times] if row.offset else [times, ""])
        for stem in (audio.name, audio.stem)
        for suffix in _FORMATS
    ]


def _nearest(row: Utterance, candidates: Sequence[Any], path_of: Callable[[Any], str]) -> list[Any]:
    """Those whose folders end most like the row's own."""
    own = Path(row.audio_filepath).absolute().parent.parts[::-1]

    def in_common(path: str) -> int:
        return len(list(takewhile(bool, map(eq, own, PurePath(path).parent.parts[::-1]))))

    shared = [in_common(path_of(each)) for each in candidates]
    return [each for each, count in zip(candidates, shared, strict=True) if count == max(shared)]


def _sound(row: Utterance) -> tuple[str, float, float]:
    return sound_id(row), row.offset, row.duration


def _is_reference(file: Path, row: Utterance) -> bool:
    """A transcript beside the recording may be either, so the row's own source decides."""
    return bool(row.origin) and not row.model_labelled and Path(row.origin).resolve() == file.resolve()


def _read(file: Path, row: Utterance) -> Transcript:
    if file.suffix.lower() in SUFFIXES:
        said = turns(read_typed(file))
        return Transcript(spoken(said), speakers=[turn.speaker for turn in said for _ in turn.text.split()])
    if file.suffix.lower() == ".json":
        return _from_json(file, row)
    cues = read_cues(file, reading := Reading(file.parent, layout=()))
    raise_problems(reading.problems)
    return _timed(((cue.text, cue.start, cue.start + cue.duration, cue.voice) for cue in cues), row)


def _from_json(file: Path, row: Utterance) -> Transcript:
    """Ours has timed `words`, and Whisper's has `segments`."""
    written = _read_json(file)
    if not isinstance(text := written.get("text"), str):
        raise InputError(f'{file}: has no "text". Save the transcript as .txt, .srt or .vtt.')
    try:
        parts = written.get("segments") or written["words"]
        timed = _timed(((p.get("text") or p["word"], p["start"], p["end"], p.get("speaker")) for p in parts), row)
    except (KeyError, TypeError, AttributeError, ValueError):  # another tool's times cost only the report's clips
        return Transcript(text)
    return timed if timed.text.split() == text.split() else Transcript(text)


def _timed(parts: Iterable[tuple[str, float, float, object]], row: Utterance) -> Transcript:
    """A part's words share its time evenly."""
    words: list[str] = []
    times: list[float] = []
    speakers: list[str | None] = []
    for text, start, end, speaker in parts:
        words += (own := text.split())
        times += (np.linspace(start, end, len(own), endpoint=False) - row.offset).tolist()
        speakers += [None if speaker is None else str(speaker)] * len(own)
    return Transcript(" ".join(words), times if np.isfinite(times).all() else (), None, speakers)


def _read_json(path: Path) -> dict[str, Any]:
    with open_text(path) as file:
        text = file.read()
    try:
        document = json.loads(text)
    except ValueError as error:
        raise InputError(f"{path}: is not one whole JSON document ({error}). Write it again.") from None
    return document if isinstance(document, dict) else {}


def _writes(texts: Iterable[str]) -> Callable[[str], bool]:
    """With no model to ask, it can write the letters that it wrote."""
    letters = {letter for text in texts for letter in text.lower()}
    return lambda character: character.isascii() or character.lower() in letters
