"""Manifests: JSON Lines with one utterance a line, and corpora made of them."""

import gc
import hashlib
import json
import math
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from speech_da.errors import InputError, raise_problems
from speech_da.files import read_lines, write_atomically
from speech_da.typed import spoken, turns_by_row

_KEYS = ("audio_filepath", "offset", "duration", "channel", "text", "speaker", "accent", "corpus", "model_labelled")
_KEY_SET = frozenset(_KEYS)
_MODEL_TEXT = "model_text_id"  # tells whether "text" is still as the model wrote it
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_EXAMPLE = '{"audio_filepath": "a.wav", "duration": 2.5, "text": "hello"}'
_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "devel", "development", "val", "valid", "validation"), "dev"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation"), "test"),
}
_encode_json = json.JSONEncoder(ensure_ascii=False).encode


@dataclass(frozen=True, slots=True)
class Utterance:
    """One manifest row. `text` is None without a transcript, and "" when nothing is said.

    `model_labelled` names the model that wrote `text`, if one did. `channel` counts from 0; None mixes them all.
    `corpus` names what `prepare` made the row from. `extra` holds any other fields, which are written back as they are.
    `typed` is the text as it stood in the manifest, where that held names, time stamps or headings.
    """

    audio_filepath: str
    duration: float
    offset: float = 0.0
    text: str | None = None
    speaker: str | None = None
    accent: str | None = None
    model_labelled: str | None = None
    origin: str = field(default="", compare=False)  # "manifest:line", for messages
    channel: int | None = None
    corpus: str | None = None
    whole_file: bool = field(default=False, compare=False)  # the row has no "offset", so it claims to be the file
    extra: Mapping[str, Any] | None = field(default=None, compare=False)
    typed: str | None = field(default=None, compare=False)

    @property
    def name(self) -> str:
        clip = f"{self.audio_filepath} at {self.offset:g} s" if self.offset else self.audio_filepath
        return f"{self.origin} ({clip})" if self.origin else clip

    def placed(self, problem: object) -> str:
        return f"{self.origin}: {problem}" if self.origin else str(problem)


def is_manifest(path: Path) -> bool:
    """For an option that takes either a manifest or audio."""
    suffix = path.suffix.lower()
    if not os.path.isfile(path):  # noqa: PTH113 (Path's own test raises on a name that is too long)
        return os.path.exists(path) and not path.is_dir()  # noqa: PTH110 (a pipe, which cannot be looked into)
    if suffix in (".jsonl", ".json", ".manifest", ".gz"):
        return True
    with suppress(OSError), path.open("rb") as file:
        head = file.read(4096).replace(b"\0", b"")  # UTF-16 has a zero beside each of these characters
        return re.match(rb'(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?\s*\{\s*"', head) is not None
    return False


def read_manifest(path: str | os.PathLike[str]) -> list[Utterance]:
    """Read every row, or name every bad line. Audio paths come back joined to the manifest's folder."""
    utterances, problems = scan_manifest(Path(path))
    raise_problems(problems)
    return utterances


def read_with_accent(path: str | os.PathLike[str]) -> list[Utterance]:
    """A row that names no accent takes its manifest's."""
    accent = default_accent(Path(path))
    return [replace(u, accent=u.accent or accent) for u in read_manifest(path)]


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Rows hold no cycles, and searching them again and again takes a third of a large manifest's time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_garbage_collection()
def scan_manifest(path: Path, accent: str | None = None) -> tuple[list[Utterance], list[str]]:
    """The good rows, and a message for each bad line. `accent` replaces the rows' own."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name the manifests in it, such as {path / 'CN' / 'test.jsonl'}.")
    utterances, problems = [], []
    name, folder = str(path), "" if path.parent == Path() else str(path.parent)
    for number, line in read_lines(path):
        if not line.isspace():
            origin = f"{name}:{number}"
            try:
                utterances.append(_utterance(line, folder, origin, accent))
            except InputError as error:
                problems.append(f"{origin}: {error}")
    if not utterances and not problems:
        problems.append(f"{path}: has no rows. Each line should look like {_EXAMPLE}.")
    for index, turns in turns_by_row([None if u.model_labelled else u.text for u in utterances]).items():
        utterances[index] = replace(utterances[index], text=spoken(turns), typed=utterances[index].text)
    return utterances, problems


def write_manifest(path: Path, utterances: Iterable[Utterance]) -> None:
    """Write rows as they are; a relative audio path must be relative to `path`'s folder."""
    with write_atomically(path) as file:
        file.writelines(format_row(utterance).encode() for utterance in utterances)


def format_row(utterance: Utterance) -> str:
    """The utterance as a manifest's line."""
    row = {key: value for key in _KEYS if (value := getattr(utterance, key)) is not None}
    if utterance.whole_file and not utterance.offset:
        del row["offset"]
    line = _encode_json({**row, **utterance.extra} if utterance.extra else row)
    return _SURROGATE.sub(lambda half: f"\\u{ord(half[0]):x}", line) + "\n" if utterance.extra else line + "\n"


def parse_row(line: str) -> dict[str, Any]:
    """A line's JSON object, with its keys in lower case, or a row with "Text" would pass as untranscribed."""
    try:
        row = from_json(line)
        # This parser is three times as fast, but hides a repeated key. With one colon a key, there is none.
        if isinstance(row, dict) and row.keys() <= _KEY_SET and line.count(":") == len(row):
            return row
    except ValueError:
        pass
    try:
        pairs = json.loads(line, object_pairs_hook=tuple)
    except (ValueError, RecursionError) as error:
        cause = f"{error.msg}, column {error.pos + 1}" if isinstance(error, json.JSONDecodeError) else error
        raise InputError(f"not JSON ({cause}). Each line should look like {_EXAMPLE}.") from None
    if not isinstance(pairs, tuple):
        raise InputError(f"not one JSON object. Each line should look like {_EXAMPLE}.")
    row = _with_plain_keys(pairs)
    if _MODEL_TEXT in row and row[_MODEL_TEXT] != _text_id(str(row.get("text"))):
        row["model_labelled"] = None
    return row


def labelled_by(model: str, text: str) -> dict[str, str]:
    """The fields that mark a row's text as a model's, until someone changes it."""
    return {"model_labelled": model, _MODEL_TEXT: _text_id(text)}


def split_named(name: str) -> str | None:
    """Which of train, dev and test a name such as `validation` or `test-clean.jsonl` stands for."""
    splits = {_SPLIT_WORDS.get(word) for word in re.findall("[a-z]+", name.lower())} - {None}
    return splits.pop() if len(splits) == 1 else None


def default_accent(manifest: Path) -> str:
    """For rows without an accent: the folder's name in `<accent>/<split>.jsonl`, else the manifest's."""
    is_split = manifest.stem.lower().startswith(("train", "dev", "test"))
    return manifest.absolute().parent.name if is_split else manifest.stem


def accent_key(accent: str) -> str:
    """Equal for the ways in which one accent gets typed, such as "US", "us" and "U.S."."""
    return unicodedata.normalize("NFKC", accent).casefold().replace(".", "")


def speaker_key(speaker: str | None) -> str:
    """Equal for "Ana" and "ana": taking two people for one costs little, and the reverse leaks a voice into test."""
    return (speaker or "").casefold()


def speaker_of(utterance: Utterance) -> str:
    """Its speaker or, where nobody is named, its recording."""
    return speaker_key(utterance.speaker) or os.path.abspath(utterance.audio_filepath)  # noqa: PTH100


def seconds(utterances: Iterable[Utterance]) -> float:
    return sum(utterance.duration for utterance in utterances)


def take(utterances: Iterable[Utterance], wanted_seconds: float) -> list[Utterance]:
    """From the front, until there is enough."""
    taken = []
    for utterance in utterances:
        taken.append(utterance)
        wanted_seconds -= utterance.duration
        if wanted_seconds <= 0:
            break
    return taken


def require_transcripts(utterances: Iterable[Utterance], purpose: str) -> None:
    raise_problems(
        [
            f'{u.name}: has no "text", which {purpose} needs. Add it or remove the row.'
            for u in utterances
            if u.text is None
        ]
    )


def read_split(
    corpus: str | os.PathLike[str], accents: Iterable[str], split: str, transcribed_only: bool = False
) -> dict[str, list[Utterance]]:
    """One split of a prepared corpus, by accent. The folder, not the row, says what the accent is.

    With `transcribed_only`, rows without text are skipped, and so is an accent that then has none.
    """
    by_accent = {}
    for accent in accents:
        folder = find_accent(Path(corpus), accent)
        path = folder / f"{split}.jsonl"
        if transcribed_only and not (path.exists() and path.stat().st_size):
            continue
        rows, problems = scan_manifest(path, accent=folder.name)
        raise_problems(problems)
        if transcribed_only:
            rows = [u for u in rows if u.text is not None]
        if rows:
            by_accent[folder.name] = rows
    return by_accent


def accent_folders(corpus: Path) -> list[Path]:
    folders = sorted({manifest.parent for manifest in corpus.glob("*/*.jsonl")})
    if not folders:
        raise InputError(f"{corpus}: not a prepared corpus. Give a folder that holds <accent>/<split>.jsonl.")
    return folders


def find_accent(corpus: Path, accent: str) -> Path:
    """The accent's folder in a prepared corpus, in whichever letter case it was typed."""
    named = (folder for folder in corpus.glob("*/") if folder.name == accent)
    if folder := next((folder for folder in named if any(folder.glob("*.jsonl"))), None):
        return folder  # without listing the other folders, which may hold all the audio
    folders = accent_folders(corpus)
    matches = [folder for folder in folders if accent_key(folder.name) == accent_key(accent)]
    if len(matches) != 1:
        raise InputError(
            f"{corpus}: has no accent {accent!r}. Set data.source and data.target from: "
            f"{', '.join(folder.name for folder in folders)}."
        )
    return matches[0]


def _utterance(line: str, folder: str, origin: str, accent: str | None) -> Utterance:
    row = parse_row(line)
    audio, duration, offset = name_in(row, "audio_filepath"), _seconds(row, "duration"), _seconds(row, "offset")
    if audio is None or duration is None:
        missing = "audio_filepath" if audio is None else "duration"
        raise InputError(f'has no "{missing}". Each line should look like {_EXAMPLE}.')
    if duration == 0:
        raise InputError('"duration" is 0. Give the clip\'s length in seconds.')
    return Utterance(
        audio if audio[0] == "/" else os.path.join(folder, audio),  # noqa: PTH118 (a Path would double the time)
        duration,
        offset or 0.0,
        text_in(row),
        name_in(row, "speaker"),
        accent or name_in(row, "accent"),
        name_in(row, "model_labelled") if "model_labelled" in row else None,
        origin,
        _channel(row) if "channel" in row else None,
        name_in(row, "corpus"),
        offset is None,
        None if row.keys() <= _KEY_SET else _unknown_fields(line),
    )


def _unknown_fields(line: str) -> dict[str, Any]:
    known = _KEY_SET | {_MODEL_TEXT}
    return {key: value for key, value in json.loads(line).items() if key.strip().lower() not in known}


def _text_id(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]


def _with_plain_keys(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    row: dict[str, Any] = {}
    for key, value in pairs:
        key = key.strip().lower()
        if key in row:
            raise InputError(f'has "{key}" twice. Keep one.')
        if isinstance(value, str) and _SURROGATE.search(value):
            raise InputError(f'"{key}" holds half of a Unicode character. Retype it.')
        row[key] = value
    return row


def name_in(row: Mapping[str, Any], key: str) -> str | None:
    if isinstance(value := row.get(key), str):
        return value.strip() or None
    if isinstance(value, bool | list | tuple | dict):
        raise InputError(f'"{key}" is {value!r}. Give a name in double quotes.')
    return None if value is None else str(value)


def text_in(row: Mapping[str, Any]) -> str | None:
    if not isinstance(text := row.get("text"), str | None):
        raise InputError(f'"text" is {text!r}. Put the transcript in double quotes.')
    return text


def _channel(row: dict[str, Any]) -> int | None:
    value = name_in(row, "channel")
    if value is not None and not (value.isdecimal() and len(value) < 5):
        raise InputError(f'"channel" is {row["channel"]!r}. Give its number, counting from 0, or leave it out to mix.')
    return None if value is None else int(value)


def _seconds(row: dict[str, Any], key: str) -> float | None:
    value = row.get(key)
    if value is None or value == "":
        return None
    try:
        seconds = value if isinstance(value, float) else float(str(value))
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < 1e9:
        raise InputError(f'"{key}" is {value!r}. Give a number of seconds that is not negative, such as 2.5.')
    return seconds
