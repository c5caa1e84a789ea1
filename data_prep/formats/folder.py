"""A folder of audio, as `<accent>/<speaker>/a.wav`, with or without `a.txt`, `a.docx` or subtitles beside each file."""

import logging
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from pathlib import Path

from speech_da.audio.listings import is_audio, warn_of_passed_over
from speech_da.data_prep.clips import Clip, Corpus, Reading
from speech_da.data_prep.columns import folder_split
from speech_da.data_prep.formats.subtitles import SUBTITLE_SUFFIXES, Cue, cues_in, subtitles_by_recording
from speech_da.data_prep.sheets import SHEET_SUFFIXES
from speech_da.data_prep.sources import AUDIO_FOLDERS
from speech_da.data_prep.written import Written
from speech_da.errors import InputError, bullet_list
from speech_da.files import visible_files
from speech_da.typed import spoken, turns
from speech_da.typed_files import OTHER_SUFFIXES, SAVE_AS, SUFFIXES, is_lock_file, read_typed

log = logging.getLogger(__name__)

_OVERLAP_SECONDS = 0.3  # about a word
_ORPHANS_NAMED = 100


def read(source: Path, reading: Reading) -> Iterator[Clip]:
    files = list(visible_files(source))
    audio = list(filter(is_audio, files))
    if not audio:
        raise InputError(f"{source}: not a folder with audio in it. Check the path.")
    return clips_among(source, files, audio, reading)


def clips_among(source: Path, files: Sequence[Path], audio: Sequence[Path], reading: Reading) -> Iterator[Clip]:
    """Those of `audio`, each with its transcript among `files`."""
    files = [path for path in files if not is_lock_file(path)]
    transcripts = defaultdict(list)
    for path in (path for path in files if path.suffix.lower() in (*SUFFIXES, *OTHER_SUFFIXES)):
        transcripts[path.parent, name_key(path.stem)].append(path)
    subtitles = subtitles_by_recording(files, audio)
    if not (transcripts or subtitles) and (tables := [path for path in files if path.suffix.lower() in SHEET_SUFFIXES]):
        log.warning("%s is not read. If it holds the transcripts, use `speech-da prepare table`.", tables[0])

    found = {
        path: [each for name in {path.stem, path.name} for each in transcripts.get((path.parent, name_key(name)), ())]
        for path in audio
    }
    paired = {*audio, *chain(*found.values()), *(each.path for path in subtitles for each in subtitles[path])}
    _warn_of_unpaired(source, set(files) - paired)

    folders = {folder: folder.relative_to(source).parts for folder in {path.parent for path in audio}}
    roles = {folder: _roles(parts, reading.layout) for folder, parts in folders.items()}
    accents_of = defaultdict(set)
    for role in roles.values():
        accents_of[role.get("speaker")].add(role.get("accent"))
    overlaps, unread, written = list[str](), list[str](), Written()
    for path, beside in found.items():
        accent, speaker = roles[path.parent].get("accent"), roles[path.parent].get("speaker")
        if speaker and len(accents_of[speaker]) > 1:  # US/speaker1 and CN/speaker1 are two people
            speaker = f"{accent}/{speaker}"
        with reading.row(origin := str(path.relative_to(source))):
            whole = Clip(
                str(path), origin, None, speaker, (accent,) if accent else (), folder_split(folders[path.parent])
            )
            _add_transcript(whole, sorted(beside), written, has_subtitles=path in subtitles)
            if whole.transcript and not whole.model_labelled:
                unread += [f"{each.path}, beside {Path(whole.transcript).name}" for each in subtitles.get(path, ())]
                yield whole
            elif cues := cues_in(subtitles.get(path, ()), reading):
                overlaps += _overlapping(cues)
                yield from (_part(whole, cue, written) for cue in cues)
            else:
                yield whole
    if unread:
        log.warning("Not reading these subtitles. To use them, move the typed file away:%s", bullet_list(unread))
    if overlaps:
        log.warning(
            "These cues start well before the last one ends, so their clips may hold words that their texts lack:%s",
            bullet_list(overlaps),
        )


def _part(whole: Clip, cue: Cue, written: Written) -> Clip:
    model = written.model_of(cue.file, Path(whole.audio), (cue.text, cue.start, cue.start + cue.duration))
    times = replace(whole, origin=cue.origin, offset=cue.start, duration=cue.duration, channel=cue.channel)
    return replace(times, text=cue.text, speaker=cue.speaker or whole.speaker, model_labelled=model, transcript=None)


def _overlapping(cues: Sequence[Cue]) -> list[str]:
    ordered = sorted(cues, key=lambda cue: (cue.channel or 0, cue.start))
    return [
        cue.origin
        for last, cue in pairwise(ordered)
        if last.channel == cue.channel and last.start + last.duration - cue.start > _OVERLAP_SECONDS
    ]


def _add_transcript(clip: Clip, files: Sequence[Path], written: Written, has_subtitles: bool) -> None:
    """A person's outranks a model's. Two of a person's must agree, since either could be the corrected one."""
    readable = [path for path in files if path.suffix.lower() in SUFFIXES]
    texts = {path: text for path in readable if (text := read_typed(path))}  # an empty file is yet to be typed

    def model_of(path: Path) -> str | None:
        """To rename its speakers is not to correct it."""
        forms = dict.fromkeys([texts[path], spoken(turns(texts[path]))])
        return next(filter(None, (written.model_of(path, Path(clip.audio), (f, None, None)) for f in forms)), None)

    models = {path: model_of(path) for path in texts}
    by_people = [path for path in texts if not models[path]]
    if not (by_people or has_subtitles) and (others := [path for path in files if path not in readable]):
        raise InputError(f"its transcript {others[0]} cannot be read. {SAVE_AS}")
    if len(by_people) > 1 and len({spoken(turns(texts[path])) for path in by_people}) > 1:
        names = " and ".join(path.name for path in by_people)
        raise InputError(f"{names} are both its transcript, and they differ. Move one away.")
    if path := next(iter(by_people or texts), None):
        clip.text, clip.model_labelled, clip.transcript = texts[path], models[path], str(path)


def _warn_of_unpaired(source: Path, files: set[Path]) -> None:
    orphans = sorted(filter(may_be_transcript, files))
    if orphans:
        names = [
            f"{path.relative_to(source)}{f' ({SAVE_AS})' * (path.suffix.lower() in OTHER_SUFFIXES)}" for path in orphans
        ]
        log.warning(
            "Passing over the texts in %s that have no recording of the same name beside them (%d):%s",
            source,
            len(names),
            bullet_list(names, _ORPHANS_NAMED),
        )
    warn_of_passed_over(source, files - set(orphans))


def may_be_transcript(path: Path) -> bool:
    return path.suffix.lower() in (*SUFFIXES, *OTHER_SUFFIXES, *SUBTITLE_SUFFIXES)


def name_key(name: str) -> str:
    """macOS stores an accented letter in two parts, and a stray space goes unseen."""
    return unicodedata.normalize("NFC", name).casefold().strip()


def _roles(parts: tuple[str, ...], layout: tuple[str, ...]) -> dict[str, str]:
    names = [name for name in parts if name.lower() not in AUDIO_FOLDERS and not folder_split([name])]
    return dict(zip(layout, names, strict=False))


CORPUS = Corpus(read, options=("layout",))
