"""Finding a source's files, and the audio that they name."""

import logging
import os
import re
from collections.abc import Iterable
from fnmatch import translate
from itertools import islice
from pathlib import Path

from speech_da.audio.files import SUFFIXES
from speech_da.errors import InputError, bullet_list
from speech_da.files import visible_files

log = logging.getLogger(__name__)

AUDIO_FOLDERS = ("audio", "clips", "recordings", "wav", "wavs")
_TRIAL_NAMES = 50


def find_files(source: Path, pattern: str) -> list[Path]:
    """The files under `source`, or `source` itself, whose names match in any letter case."""
    matches = re.compile(translate(pattern), re.IGNORECASE).match
    found = [path for path in (visible_files(source) if source.is_dir() else [source]) if matches(path.name)]
    if not found:
        raise InputError(f"{source}: holds no {pattern}. Give the corpus's own folder, with its archives unpacked.")
    return found


def warn_of_unread(found: Iterable[Path], chosen: Iterable[Path]) -> None:
    if unread := [str(path) for path in sorted(set(found) - set(chosen))]:
        log.warning(
            "Not reading these files. If one lists clips, prepare it too, by name:%s", bullet_list(unread, None)
        )


class AudioFinder:
    """Turns the audio names in one listing into paths.

    Toolkits write names relative to the listing, to a folder above it, or to wherever they were run. One
    folder is chosen for the whole listing, so that a missing file is never swapped for a namesake elsewhere.
    """

    def __init__(self, listing: Path, names: Iterable[str], root: Path | None = None) -> None:
        here = listing.parent.resolve()
        folders = (
            [root.resolve()] if root else [here, *(here / name for name in AUDIO_FOLDERS), Path.cwd(), *here.parents]
        )
        trial = list(islice(names, _TRIAL_NAMES))
        self._folder = max(map(str, folders), key=lambda folder: sum(bool(_existing(folder, name)) for name in trial))

    def path(self, name: str) -> str:
        if "://" in name:
            raise InputError(f"{name} is an address, not a file. Download the audio and give its path.")
        return _existing(self._folder, name) or _joined(self._folder, name)


def _joined(folder: str, name: str) -> str:
    return os.path.normpath(os.path.join(folder, name))  # noqa: PTH118 (Path is slow, and this runs for each row)


def _existing(folder: str, name: str) -> str | None:
    """The file, though its name was typed on Windows or without its suffix."""
    if os.path.isfile(path := _joined(folder, name)):  # noqa: PTH113
        return path
    path = _joined(folder, name.replace("\\", "/"))
    suffixes = [""] if Path(path).suffix.lower() in SUFFIXES else ["", *SUFFIXES, ".WAV"]
    found = [path + suffix for suffix in suffixes if os.path.isfile(path + suffix)]  # noqa: PTH113
    return found[0] if found else None
