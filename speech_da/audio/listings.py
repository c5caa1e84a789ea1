"""From the files, folders and manifests that a user names to rows. Every command that takes audio reads them here."""

import logging
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from speech_da.audio.files import SUFFIXES, AudioInfo, measure, open_audio
from speech_da.errors import InputError, bullet_list
from speech_da.files import visible_files
from speech_da.manifest import Utterance, is_manifest, scan_manifest

log = logging.getLogger(__name__)

# These are never audio. Under any other name, the file is tried.
_DOCUMENTS = """.csv .docx .gz .htm .html .jpeg .jpg .json .jsonl .lab .md .pdf .png .srt .textgrid .tsv .txt .vtt .xlsx
.xml .yaml .zip""".split()  # noqa: SIM905
_DOCUMENTS_NAMED = 10

Measure = Callable[[Path], AudioInfo]


class Listing(NamedTuple):
    """The good rows of one manifest, folder or recording, and a message for each of the others."""

    path: Path
    rows: list[Utterance]
    problems: list[str]
    is_manifest: bool = False


def read_listings(path: Path, measure: Measure | None = measure, prefer_manifests: bool = False) -> list[Listing]:
    """A folder stands for the audio under it, or, if it has none or with `prefer_manifests`, for its manifests.

    A recording's row is the whole file, and has no `origin`. Without `measure` it is not opened, and its duration is 0.
    """
    if not os.path.isdir(path):  # noqa: PTH112 (Path's own test raises on a name that is too long)
        if measure and not os.path.exists(path):  # noqa: PTH110
            return [Listing(path, [], [f"{path}: cannot be read (no such file or folder). Check the path."])]
        return [_manifest(path) if is_manifest(path) else _recordings(path, [path], measure)]
    manifests = manifests_in(path)
    files = [] if manifests and prefer_manifests else sorted(visible_files(path))
    audio = list(filter(is_audio, files))
    if manifests and not audio:
        if not prefer_manifests:
            log.info("%s holds no audio, so its manifests are read:%s", path, bullet_list(list(map(str, manifests))))
        return list(map(_manifest, manifests))
    warn_of_passed_over(path, set(files) - set(audio))
    if not audio:
        return [Listing(path, [], [f"{path}: holds no audio files and no manifests. Check the path."])]
    return [_recordings(path, audio, measure)]


def manifests_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*/[!.]*.jsonl")) or sorted(folder.glob("[!.]*.jsonl"))


def is_audio(path: Path) -> bool:
    """By its name if that tells, and otherwise by whether its start decodes."""
    if (suffix := path.suffix.lower()) in SUFFIXES or suffix in _DOCUMENTS:
        return suffix in SUFFIXES
    try:
        with open_audio(path, until=0) as file:
            return bool(len(file.read(0, 0.1)))
    except InputError:
        return False


def warn_of_passed_over(folder: Path, files: Iterable[Path]) -> None:
    """Names all that could have been meant as audio, and the first few documents."""
    if ordered := sorted(files, key=lambda file: (file.suffix.lower() in _DOCUMENTS, file)):
        limit = sum(file.suffix.lower() not in _DOCUMENTS for file in ordered) + _DOCUMENTS_NAMED
        names = bullet_list([str(file.relative_to(folder)) for file in ordered], limit)
        log.warning("Passing over the files in %s that are not audio (%d):%s", folder, len(ordered), names)


def _manifest(path: Path) -> Listing:
    try:
        return Listing(path, *scan_manifest(path), is_manifest=True)
    except InputError as error:
        return Listing(path, [], [str(error)], is_manifest=True)


def _recordings(path: Path, files: Sequence[Path], measure: Measure | None) -> Listing:
    listing = Listing(path, [], [])
    for file in files:
        try:
            listing.rows.append(Utterance(str(file), measure(file).seconds if measure else 0.0, whole_file=True))
        except InputError as error:
            listing.problems.append(str(error))
    return listing
