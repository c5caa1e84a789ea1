"""Where the user names no speakers, finds them across recordings. The clips get names, and no print is kept."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from speech_da.audio.identity import clip_id
from speech_da.audio.splitting import Cut
from speech_da.errors import InputError
from speech_da.manifest import Utterance, seconds, take
from speech_da.speakers.clusters import voices_among
from speech_da.speakers.encoder import voice_encoder
from speech_da.speakers.phrases import prints_of
from speech_da.training.distributed import from_first_rank

log = logging.getLogger(__name__)

_SAME_VOICE = 0.88  # lower than in one recording: to take two people for one leaves both unseen, but to split one leaks
_SAMPLED_FOR_EACH_WANTED = 3  # since whole voices and recordings will be held out
_LONGEST_SECONDS = 60
_FOUND = re.compile(r"voice-[0-9a-f]{8}")


def is_unnamed(row: Utterance) -> bool:
    """A name of ours holds only among the clips that it was found with."""
    return not row.speaker or bool(_FOUND.fullmatch(row.speaker))


def sample_of_clips(rows: Sequence[Utterance], cut: Cut, wanted_seconds: float) -> list[Utterance]:
    """The named rows, and clips in place of the others. Only so many are read, however large the folder."""
    unnamed = cut(list(filter(is_unnamed, rows)), lambda _: True) if any(map(is_unnamed, rows)) else ()
    return [row for row in rows if not is_unnamed(row)] + take(unnamed, _SAMPLED_FOR_EACH_WANTED * wanted_seconds)


def at_hand(rows: Sequence[Utterance]) -> list[Utterance]:
    """A review may outlive some of its audio."""
    return [row for row in rows if Path(row.audio_filepath).is_file()]


def with_voices(*groups: Sequence[Utterance]) -> list[list[Utterance]]:
    """Each group, with a `speaker` for its unnamed clips. One voice has one name in all of them."""
    clips = [u for group in groups for u in group if is_unnamed(u) and u.duration <= _LONGEST_SECONDS]
    names = dict(zip(clips, from_first_rank(lambda: _names(clips)) if clips else (), strict=True))
    return [[replace(u, speaker=names[u]) if u in names else u for u in group] for group in groups]


def _names(clips: Sequence[Utterance]) -> list[str | None]:
    try:
        voice_encoder()
    except InputError as error:
        log.warning("Each recording counts as one speaker, since there is no voice model. %s", error)
        return [clip.speaker for clip in clips]
    prints, lengths = prints_of(clips), np.array([clip.duration for clip in clips])
    labels = np.argmax(prints @ voices_among(prints, lengths, same=_SAME_VOICE, least_share=0).T, axis=1)
    members = defaultdict[int, list[Utterance]](list)
    for label, clip in zip(labels, clips, strict=True):
        members[label].append(clip)
    names: dict[int, str] = {}
    for label, own in members.items():  # a review's earlier rounds keep their names
        earlier = Counter(clip.speaker for clip in own if clip.speaker and clip.speaker not in names.values())
        names[label] = max(earlier, key=earlier.__getitem__, default=f"voice-{clip_id(own[-1])[:8]}")
    log.info("Voices found in %.0f minutes that name no speaker: %d.", seconds(clips) / 60, len(names))
    return [names[label] for label in labels]
