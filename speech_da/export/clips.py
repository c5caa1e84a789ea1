"""The speech on which an export is checked."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from speech_da.audio.clips import audio_files, check_audio, read_clip
from speech_da.audio.listings import read_listings
from speech_da.audio.pauses import cut_at_pauses
from speech_da.errors import InputError, raise_problems
from speech_da.evaluation.results import Results
from speech_da.manifest import Utterance, accent_key, seconds, take

_BUNDLED = Path(__file__).with_name("speech")
_RUN_SECONDS = 60
_PIECE_SECONDS = 30


@dataclass(frozen=True)
class Clips:
    """`source` says where they are from, for people."""

    utterances: list[Utterance]
    source: str


def named_clips(paths: Sequence[str | os.PathLike[str]]) -> Clips:
    """All of the audio in some files, folders and manifests."""
    utterances = [utterance for path in paths for utterance in _read(Path(path))]
    return Clips(utterances, "the audio named by --check")


def default_clips(results: Results, accent: str | None) -> Clips:
    """A minute of what the run was scored on, if that is still there, and otherwise the bundled clips."""
    labeller = ", ".join(results.get("model_labelled_references", ())) or None
    place = ("audio_filepath", "duration", "offset", "accent", "channel")
    scored = [
        Utterance(**{key: row.get(key) for key in place}, text=row["reference"], model_labelled=labeller)
        for row in results.get("utterances", ())
    ]
    scored = [u for u in scored if accent and accent_key(u.accent or "") == accent_key(accent)] or scored
    spread = take(scored[:: max(1, int(seconds(scored) // _RUN_SECONDS))], _RUN_SECONDS)
    with suppress(InputError):
        if spread and check_audio(spread):
            return Clips(spread, "the speech that the run was scored on")
    bundled = [row for path in audio_files(_BUNDLED) for row in _read(path)]
    return Clips(bundled, "the English speech that comes with speech-da")


def checkable(clips: Clips, max_seconds: float) -> Clips:
    """A recording that the model cannot take whole is cut at pauses, and loses its transcript.

    Digital silence is left out, since it would check nothing.
    """
    pieces = (
        [u] if u.duration <= max_seconds else cut_at_pauses(u, min(max_seconds, _PIECE_SECONDS))
        for u in clips.utterances
    )
    if not (utterances := [piece for recording in pieces for piece in recording if read_clip(piece).std() > 1e-6]):
        raise InputError(f"{clips.utterances[0].name}: is silent. Give --check some speech.")
    return Clips(utterances, clips.source)


def _read(path: Path) -> list[Utterance]:
    listings = read_listings(path)
    raise_problems([problem for listing in listings for problem in listing.problems])
    rows = [row for listing in listings for row in listing.rows]
    check_audio([row for row in rows if row.origin], as_clips=False)  # the others have just been measured
    return rows
