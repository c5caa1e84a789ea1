"""A folder of audio, as `<accent>/<speaker>/a.wav`, with or without `a.txt` beside each file."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from speech_da.audio.listings import is_audio, warn_of_passed_over
from speech_da.data_prep.clips import Clip, Corpus, Reading
from speech_da.data_prep.columns import folder_split
from speech_da.data_prep.sheets import SHEET_SUFFIXES
from speech_da.data_prep.sources import AUDIO_FOLDERS
from speech_da.errors import InputError
from speech_da.files import read_lines, visible_files

log = logging.getLogger(__name__)


def read(source: Path, reading: Reading) -> Iterator[Clip]:
    files = list(visible_files(source))
    audio = list(filter(is_audio, files))
    if not audio:
        raise InputError(f"{source}: not a folder with audio in it. Check the path.")
    transcripts = {(path.parent, path.stem.casefold()): path for path in files if path.suffix.lower() == ".txt"}
    if not transcripts and (tables := [path for path in files if path.suffix.lower() in SHEET_SUFFIXES]):
        log.warning("%s is not read. If it holds the transcripts, use `speech-da prepare table`.", tables[0])

    found = {path: _transcript_of(path, transcripts) for path in audio}
    warn_of_passed_over(source, {path for path in files if path not in found} - set(found.values()))

    folders = {folder: folder.relative_to(source).parts for folder in {path.parent for path in audio}}
    roles = {folder: _roles(parts, reading.layout) for folder, parts in folders.items()}
    accents_of = defaultdict(set)
    for role in roles.values():
        accents_of[role.get("speaker")].add(role.get("accent"))
    for path, transcript in found.items():
        accent, speaker = roles[path.parent].get("accent"), roles[path.parent].get("speaker")
        if speaker and len(accents_of[speaker]) > 1:  # US/speaker1 and CN/speaker1 are two people
            speaker = f"{accent}/{speaker}"
        with reading.row(origin := str(path.relative_to(source))):
            text = read_transcript(transcript) if transcript else None
            yield Clip(
                str(path), origin, text, speaker, (accent,) if accent else (), folder_split(folders[path.parent])
            )


def read_transcript(path: Path) -> str:
    return " ".join(word for _, line in read_lines(path) for word in line.split())


def _transcript_of(audio: Path, transcripts: dict[tuple[Path, str], Path]) -> Path | None:
    return next(
        filter(None, (transcripts.get((audio.parent, name.casefold())) for name in (audio.stem, audio.name))), None
    )


def _roles(parts: tuple[str, ...], layout: tuple[str, ...]) -> dict[str, str]:
    names = [name for name in parts if name.lower() not in AUDIO_FOLDERS and not folder_split([name])]
    return dict(zip(layout, names, strict=False))


CORPUS = Corpus(read, options=("layout",))
