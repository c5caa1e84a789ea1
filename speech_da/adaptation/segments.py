"""The first stage: recordings cut into clips. Ranks share the work, and the run's folder keeps it."""

import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from speech_da.adaptation.audio import Section, pieces_in, shuffled_sections
from speech_da.adaptation.speakers import in_turn
from speech_da.audio.identity import clip_id
from speech_da.audio.pauses import SECTION_SECONDS, part_of
from speech_da.manifest import Utterance, read_manifest, speaker_of, write_manifest
from speech_da.training.distributed import rank_count, shared_out

SEGMENTS = "segments.jsonl"
_EMPTY = "no speech"
_SECTIONS_A_RANK = 4  # at a time, since a run may need only the first few of them


class Segments:
    """Cuts each section once. Those that `folder` already lists are not read again."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / SEGMENTS
        self._cut = defaultdict[str, list[Utterance]](list)
        self._empty: dict[str, Utterance] = {}  # what stands for each section that gave no clip
        for row in read_manifest(self._path) if self._path.is_file() else ():
            extra = row.extra or {}
            if extra.get("use") == _EMPTY:
                self._empty[extra.get("section", "")] = row
            else:
                self._cut[extra.get("section", "")].append(row)

    def pieces(
        self, recordings: Sequence[Utterance], longest: float, generator: random.Random, vad: bool, by_speaker: bool
    ) -> Iterator[Utterance]:
        """As `pieces_of`. With `by_speaker`, speakers take turns."""

        def key(section: Section) -> str:
            return f"{clip_id(section.recording)}/{section.number}/{longest:g}{'/speech' * vad}"

        sections, at_once = shuffled_sections(recordings, generator), _SECTIONS_A_RANK * rank_count()
        if by_speaker:
            sections = in_turn(sections, lambda section: speaker_of(section.recording))
        for first in range(0, len(sections), at_once):
            some = sections[first : first + at_once]
            new = [section for section in some if key(section) not in self._cut and key(section) not in self._empty]
            cut = shared_out(new, lambda share: [pieces_in(section, longest, vad) for section in share])
            for section, pieces in zip(new, cut, strict=True):
                if pieces:
                    self._cut[key(section)] = pieces
                else:
                    start, whole = section.number * SECTION_SECONDS, section.recording
                    self._empty[key(section)] = part_of(whole, start, min(start + SECTION_SECONDS, whole.duration))
            for section in some:
                for piece in self._cut.get(key(section), ()):
                    whole = section.recording
                    yield replace(whole, offset=piece.offset, duration=piece.duration, whole_file=piece.whole_file)

    def write(self, uses: Mapping[str, Sequence[Utterance]]) -> None:
        """Each row says which of `uses` it has, if any."""
        use_of = {clip_id(clip): use for use, clips in uses.items() for clip in clips}
        rows = [
            portable(piece, section=section, use=use_of.get(clip_id(piece)))
            for section, pieces in self._cut.items()
            for piece in pieces
        ]
        rows += [portable(row, section=section, use=_EMPTY) for section, row in self._empty.items()]
        if rows:
            write_manifest(self._path, rows)


def portable(clip: Utterance, **fields: object) -> Utterance:
    """As a row of a manifest in any folder, with its id. An `id` of the user's own stays."""
    extra = {**(clip.extra or {}), "clip_id": clip_id(clip), **fields}
    return replace(clip, audio_filepath=str(Path(clip.audio_filepath).absolute()), extra=extra)
