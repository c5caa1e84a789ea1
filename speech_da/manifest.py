"""Manifests: JSON Lines with one utterance a line, and corpora made of them."""

import json
import math
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from speech_da.errors import InputError, raise_problems
from speech_da.files import open_text, write_atomically

MAX_LINE_CHARACTERS = 1_000_000
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_EXAMPLE = '{"audio_filepath": "a.wav", "duration": 2.5, "text": "hello"}'


@dataclass(frozen=True, slots=True)
class Utterance:
    """One manifest row. `text` is None without a transcript, and "" when nothing is said.

    `model_labelled` names the model that wrote `text`, if one did. `channel` counts from 0; None mixes them all.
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

    @property
    def name(self) -> str:
        clip = f"{self.audio_filepath} at {self.offset:g} s" if self.offset else self.audio_filepath
        return f"{self.origin} ({clip})" if self.origin else clip


def read_manifest(path: str | os.PathLike[str]) -> list[Utterance]:
    """Read every row, or name every bad line. Audio paths come back joined to the manifest's folder."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name the manifests in it, such as {path / 'CN' / 'test.jsonl'}.")
    utterances, problems = [], []
    with open_text(path) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS + 1), ""), start=1):
            origin = f"{path}:{number}"
            if len(line) > MAX_LINE_CHARACTERS:
                raise InputError(f"{origin}: over {MAX_LINE_CHARACTERS:,} characters. Put one row on each line.")
            try:
                if line.strip():
                    utterances.append(_parse_row(line, path.parent, origin))
            except InputError as error:
                problems.append(f"{origin}: {error}")
    raise_problems(problems)
    if not utterances:
        raise InputError(f"{path}: has no rows. Each line should look like {_EXAMPLE}.")
    return utterances


def write_manifest(path: Path, utterances: Iterable[Utterance]) -> None:
    """Write rows as they are; a relative audio path must be relative to `path`'s folder."""
    with write_atomically(path) as file:
        for utterance in utterances:
            keys = ("audio_filepath", "offset", "duration", "channel", "text", "speaker", "accent", "model_labelled")
            row = {key: getattr(utterance, key) for key in keys if getattr(utterance, key) is not None}
            file.write(json.dumps(row, ensure_ascii=False).encode() + b"\n")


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
        rows = [
            replace(u, accent=folder.name) for u in read_manifest(path) if u.text is not None or not transcribed_only
        ]
        if rows:
            by_accent[folder.name] = rows
    return by_accent


def find_accent(corpus: Path, accent: str) -> Path:
    """The accent's folder in a prepared corpus, in whichever letter case it was typed."""
    folders = sorted({manifest.parent for manifest in corpus.glob("*/*.jsonl")})
    if not folders:
        raise InputError(f"{corpus}: not a prepared corpus. Give a folder that holds <accent>/<split>.jsonl.")
    exact = [folder for folder in folders if folder.name == accent]
    matches = exact or [folder for folder in folders if folder.name.casefold() == accent.casefold()]
    if len(matches) != 1:
        raise InputError(
            f"{corpus}: has no accent {accent!r}. Set data.source and data.target from: "
            f"{', '.join(folder.name for folder in folders)}."
        )
    return matches[0]


def _parse_row(line: str, folder: Path, origin: str) -> Utterance:
    try:
        pairs = json.loads(line, object_pairs_hook=tuple)  # pairs, so that a repeated key shows
    except (ValueError, RecursionError) as error:
        cause = f"{error.msg}, column {error.pos + 1}" if isinstance(error, json.JSONDecodeError) else error
        raise InputError(f"not JSON ({cause}). Each line should look like {_EXAMPLE}.") from None
    if not isinstance(pairs, tuple):
        raise InputError(f"not one JSON object. Each line should look like {_EXAMPLE}.")
    row = _with_plain_keys(pairs)
    audio, duration = _name(row, "audio_filepath"), _seconds(row, "duration")
    if audio is None or duration is None:
        missing = "audio_filepath" if audio is None else "duration"
        raise InputError(f'has no "{missing}". Each line should look like {_EXAMPLE}.')
    if duration == 0:
        raise InputError('"duration" is 0. Give the clip\'s length in seconds.')
    text = row.get("text")
    if not isinstance(text, str | None):
        raise InputError(f'"text" is {text!r}. Put the transcript in double quotes.')
    return Utterance(
        audio_filepath=str(folder / audio),
        duration=duration,
        offset=_seconds(row, "offset") or 0.0,
        text=text,
        speaker=_name(row, "speaker"),
        accent=_name(row, "accent"),
        model_labelled=_name(row, "model_labelled"),
        origin=origin,
        channel=_channel(row),
    )


def _with_plain_keys(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Fold the keys' case, or a row with "Text" would pass as untranscribed."""
    row: dict[str, Any] = {}
    for key, value in pairs:
        key = key.strip().lower()
        if key in row:
            raise InputError(f'has "{key}" twice. Keep one.')
        if isinstance(value, str) and _SURROGATE.search(value):
            raise InputError(f'"{key}" holds half of a Unicode character. Retype it.')
        row[key] = value
    return row


def _name(row: dict[str, Any], key: str) -> str | None:
    value = row.get(key)
    if isinstance(value, bool | list | tuple):
        raise InputError(f'"{key}" is {value!r}. Give a name in double quotes.')
    return None if value is None else str(value).strip() or None


def _channel(row: dict[str, Any]) -> int | None:
    value = _name(row, "channel")
    if value is not None and not (value.isdecimal() and len(value) < 5):
        raise InputError(f'"channel" is {row["channel"]!r}. Give its number, counting from 0, or leave it out to mix.')
    return None if value is None else int(value)


def _seconds(row: dict[str, Any], key: str) -> float | None:
    value = row.get(key)
    if value is None or value == "":
        return None
    try:
        seconds = float(str(value))
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds < 1e9:
        raise InputError(f'"{key}" is {value!r}. Give a number of seconds that is not negative, such as 2.5.')
    return seconds
