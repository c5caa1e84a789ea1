"""A folder of audio, as `<accent>/<speaker>/a.wav`, with or without `a.txt` or subtitles beside each file."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from speech_da.audio.listings import is_audio, warn_of_passed_over
from speech_da.data_prep.clips import Clip, Corpus, Reading
from speech_da.data_prep.columns import folder_split
from speech_da.data_prep.formats.subtitles import Cue, cues_in, subtitles_by_recording
from speech_da.data_prep.sheets import SHEET_SUFFIXES
from speech_da.data_prep.sources import AUDIO_FOLDERS
from speech_da.data_prep.written import Written
from speech_da.errors import InputError, bullet_list
from speech_da.files import read_lines, visible_files

log = logging.getLogger(__name__)

_OVERLAP_SECONDS = 0.3  # about a word


def read(source: Path, reading: Reading) -> Iterator[Clip]:
    files = list(visible_files(source))
    audio = list(filter(is_audio, files))
    if not audio:
        raise InputError(f"{source}: not a folder with audio in it. Check the path.")
    transcripts = {(path.parent, path.stem.casefold()): path for path in files if path.suffix.lower() == ".txt"}
    subtitles = subtitles_by_recording(files, audio)
    if not (transcripts or subtitles) and (tables := [path for path in files if path.suffix.lower() in SHEET_SUFFIXES]):
        log.warning("%s is not read. If it holds the transcripts, use `speech-da prepare table`.", tables[0])

    found = {path: _transcript_of(path, transcripts) for path in audio}
    beside = {each.path for path in subtitles for each in subtitles[path]}
    warn_of_passed_over(source, {path for path in files if path not in found} - {*found.values(), *beside})

    folders = {folder: folder.relative_to(source).parts for folder in {path.parent for path in audio}}
    roles = {folder: _roles(parts, reading.layout) for folder, parts in folders.items()}
    accents_of = defaultdict(set)
    for role in roles.values():
        accents_of[role.get("speaker")].add(role.get("accent"))
    overlaps, unread, written = list[str](), list[str](), Written()
    for path, transcript in found.items():
        accent, speaker = roles[path.parent].get("accent"), roles[path.parent].get("speaker")
        if speaker and len(accents_of[speaker]) > 1:  # US/speaker1 and CN/speaker1 are two people
            speaker = f"{accent}/{speaker}"
        with reading.row(origin := str(path.relative_to(source))):
            whole = Clip(
                str(path), origin, None, speaker, (accent,) if accent else (), folder_split(folders[path.parent])
            )
            if transcript and (text := read_transcript(transcript)):  # an empty file is yet to be typed
                whole.text, whole.model_labelled = text, written.model_of(transcript, path, (text, None, None))
            if transcript and whole.text and not whole.model_labelled:
                unread += [f"{each.path}, beside {transcript.name}" for each in subtitles.get(path, ())]
                yield whole
            elif cues := cues_in(subtitles.get(path, ()), reading):
                overlaps += _overlapping(cues)
                yield from (_part(whole, cue, written) for cue in cues)
            else:
                yield whole
    if unread:
        log.warning("Not reading these subtitles. To use them, move the .txt away:%s", bullet_list(unread))
    if overlaps:
        log.warning(
            "These cues start well before the last one ends, so their clips may hold words that their texts lack:%s",
            bullet_list(overlaps),
        )


def _part(whole: Clip, cue: Cue, written: Written) -> Clip:
    model = written.model_of(cue.file, Path(whole.audio), (cue.text, cue.start, cue.start + cue.duration))
    times = replace(whole, origin=cue.origin, offset=cue.start, duration=cue.duration, channel=cue.channel)
    return replace(times, text=cue.text, speaker=cue.speaker or whole.speaker, model_labelled=model)


def _overlapping(cues: Sequence[Cue]) -> list[str]:
    ordered = sorted(cues, key=lambda cue: (cue.channel or 0, cue.start))
    return [
        cue.origin
        for last, cue in pairwise(ordered)
        if last.channel == cue.channel and last.start + last.duration - cue.start > _OVERLAP_SECONDS
    ]


def read_transcript(path: Path) -> str:
    return "".join(line for _, line in read_lines(path)).strip()


def _transcript_of(audio: Path, transcripts: dict[tuple[Path, str], Path]) -> Path | None:
    found = transcripts.get((audio.parent, audio.stem.casefold()))
    return found or transcripts.get((audio.parent, audio.name.casefold()))


def _roles(parts: tuple[str, ...], layout: tuple[str, ...]) -> dict[str, str]:
    names = [name for name in parts if name.lower() not in AUDIO_FOLDERS and not folder_split([name])]
    return dict(zip(layout, names, strict=False))


CORPUS = Corpus(read, options=("layout",))
