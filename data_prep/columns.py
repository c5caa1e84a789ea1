"""From a row with named columns, in a table or in JSON Lines, to a clip."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path, PureWindowsPath
from typing import Any

from speech_da.data_prep.clips import Clip, Reading
from speech_da.data_prep.sheets import column_key
from speech_da.data_prep.sources import AudioFinder
from speech_da.errors import InputError
from speech_da.files import read_lines
from speech_da.manifest import name_in, parse_row, split_named, text_in

# Each role's usual names, as `column_key` spells them.
ROLES = {
    "audio": "audiofilepath audio audiopath audiofile audiofilename filename filepath file path wav wavfile "
    "wavfilename wavpath recording clip",
    "text": "text transcript transcription sentence wrd words",
    "speaker": "speaker speakerid speakername clientid spk spkid",
    "accent": "accent accents dialect domain",
    "split": "split subset partition set",
    "start": "offset offsets offsetseconds start starttime starts startsec startseconds begin",
    "end": "end endtime ends endsec endseconds",
    "duration": "duration durations durationsec durationseconds",
    "channel": "channel",
    "age": "age speakerage",
    "model_labelled": "modellabelled",
}
_ROLE_OF = {name: role for role, names in ROLES.items() for name in names.split()}
_CHANNELS = {"left": 0, "l": 0, "a": 0, "right": 1, "r": 1, "b": 1}
_TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?\+?(\d+[.,]?\d*(?:e[-+]?\d+)?|[.,]\d+) ?(?:s|secs?|seconds)?", re.IGNORECASE)

Record = tuple[str, dict[str, Any]]  # "file:line", and its values by role


def role_of(column: str, chosen: Mapping[str, str]) -> str | None:
    """What a column holds. A role that the user has given to another column is not guessed."""
    key = column_key(column)
    guess = _ROLE_OF.get(key)
    named = (role for role, name in chosen.items() if name and column_key(name) == key)
    return next(named, None if guess in chosen else guess)


def find_roles(columns: Iterable[str], chosen: Mapping[str, str]) -> dict[str, str]:
    """Each role's column."""
    found: dict[str, str] = {}
    for column in columns:
        if (role := role_of(column, chosen)) in found:
            raise InputError(
                f"both {found[role]!r} and {column!r} could be the {role} column. "
                f"Choose with --column {role}=NAME, or rename one."
            )
        if role:
            found[role] = column
    return found


def json_records(path: Path, reading: Reading, chosen: Mapping[str, str]) -> Iterator[Record]:
    """A JSON Lines file's rows."""
    roles: dict[tuple[str, ...], dict[str, str]] = {}
    for number, line in read_lines(path):
        if line.strip() == "[":
            raise InputError(f"{path}:{number}: opens a JSON list. Save it as JSON Lines, with one object a line.")
        if line.strip():
            with reading.row(origin := f"{path}:{number}"):
                row = parse_row(line)
                if (keys := tuple(row)) not in roles:
                    roles[keys] = find_roles(keys, chosen)
                yield origin, {role: row[key] for role, key in roles[keys].items()}


def clips_from(listing: Path, records: Iterator[Record], reading: Reading, split: str | None) -> Iterator[Clip]:
    """`split` is for rows that name none, in a column or in their audio's folder."""
    first = list(islice(records, 50))
    finder = AudioFinder(
        listing, (str(row["audio"]).strip() for _, row in first if row.get("audio")), reading.audio_root
    )
    for origin, row in chain(first, records):
        with reading.row(origin):
            yield _clip(row, origin, finder, split)


def listing_split(listing: Path) -> str | None:
    """The split that a file's own name or its folder's says."""
    return split_named(listing.name) or folder_split([listing.absolute().parent.name])


def folder_split(folders: Iterable[str]) -> str | None:
    """Only a folder that is called just `train`, `test` or the like counts: `test-recordings` may be anything."""
    return next((split for name in folders if name.isalpha() and (split := split_named(name))), None)


def seconds(value: Any, what: str) -> float | None:
    """`2.5`, `2,5`, `2.5 s`, `1:02.5` or `0:01:02.5`."""
    if value is None or not (text := str(value).strip()):
        return None
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise InputError(
            f"{what} is {text!r}, which has two readings. Write {text.replace(',', '.')} or {text.replace(',', '')}."
        )
    if not (match := _TIME.fullmatch(text)):
        raise InputError(f"{what} is {value!r}. Give seconds that are not negative, such as 62.5 or 1:02.5.")
    hours, minutes, rest = (float(part.replace(",", ".")) for part in match.groups("0"))
    if (total := 3600 * hours + 60 * minutes + rest) >= 1e9:
        raise InputError(f"{what} is {text[:40]}, which no recording reaches. Give it in seconds.")
    return total


def span(start: float, end: float) -> float:
    if end <= start:
        raise InputError(f"it ends at {end:g} s, which is not after its start at {start:g} s. Correct the times.")
    return end - start


def channel_number(value: str) -> int:
    if value.lower() in _CHANNELS:
        return _CHANNELS[value.lower()]
    if not (value.isdecimal() and len(value) < 5):
        raise InputError(f"the channel is {value!r}. Give left, right or a number, counting from 0.")
    return int(value)


def years(value: str | None) -> float | None:
    """An age, or the youngest of a range such as `18-25`."""
    return float(match[0]) if value and (match := re.match(r"\d+", value)) else None


def _clip(row: dict[str, Any], origin: str, finder: AudioFinder, split: str | None) -> Clip:
    audio, text, label, channel = name_in(row, "audio"), text_in(row), name_in(row, "accent"), name_in(row, "channel")
    if audio is None:
        raise InputError("names no audio file. Fill it in or remove the row.")
    start, end = seconds(row.get("start"), "the start"), seconds(row.get("end"), "the end")
    duration = seconds(row.get("duration"), "the duration") if end is None else span(start := start or 0.0, end)
    if duration == 0:
        raise InputError("the duration is 0. Give the clip's length in seconds, or leave it out.")
    if named := name_in(row, "split"):
        if not (split := split_named(named)):
            raise InputError(f"the split is {named!r}. Write train, dev or test, or ignore it with --column split=.")
    elif split is None and ("/" in audio or "\\" in audio) and not (path := PureWindowsPath(audio)).root:
        split = folder_split(path.parts[:-1])
    return Clip(
        finder.path(audio),
        origin,
        text,
        name_in(row, "speaker"),
        (label,) if label else (),
        split,
        start,
        duration or 0.0,
        None if channel is None else channel_number(channel),
        years(name_in(row, "age")),
        name_in(row, "model_labelled"),
    )
