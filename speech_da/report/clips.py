"""One clip or stretch on a page: its words, lined up, and its sound."""

import io
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import soundfile

from speech_da.audio.clips import SAMPLE_RATE, read_audio
from speech_da.errors import InputError
from speech_da.report.page import Results, data_uri
from speech_da.text.columns import Column, columns_of

CLIP_SECONDS = 60


def lined_up(clip: Results) -> Results:
    """`columns` lines up the reference with each transcript: a column for each word, and for each added word.

    A cell holds its text and whether that is wrong.
    """
    prefixes = [prefix for prefix in ("baseline_", "") if f"{prefix}hypothesis" in clip]
    cells: dict[tuple[int, ...], list[tuple[str, bool]]] = defaultdict(lambda: [("", False)] * (1 + len(prefixes)))
    for line, prefix in enumerate(prefixes, start=1):
        reference = clip[f"{prefix}reference"]
        places = [(0, 0), *(place for place, column in _placed(clip["reference"], reference) if column.heard)]
        for (word, added), column in _placed(reference, clip[f"{prefix}hypothesis"]):
            cell = cells[*places[word], added]
            cell[line] = column.heard, column.is_wrong
            if not prefix:
                cell[0] = column.said, False
    return {"columns": [cells[place] for place in sorted(cells)]}


def played(clip: Results) -> Results:
    """Its file's `name`, the time that it is `at`, and its `audio`. Without an `offset`, its place is not known."""
    offset = clip["offset"]
    return {
        "name": Path(clip["audio_filepath"]).name,
        "offset": offset,
        "at": offset and "{}:{:02}".format(*divmod(int(offset), 60)),
        "audio": None if offset is None else _audio(clip),
    }


def _placed(reference: str, hypothesis: str) -> Iterator[tuple[tuple[int, int], Column]]:
    """Each column, with how many words have been said so far and how many added since the last."""
    word = added = 0
    for column in columns_of(reference, hypothesis):
        word, added = (word + 1, 0) if column.said else (word, added + 1)
        yield (word, added), column


def _audio(clip: Results) -> str | None:
    """As MP3, which every browser plays. Audio that has since been moved costs only its player."""
    seconds = min(clip["duration"], CLIP_SECONDS)
    try:
        samples = read_audio(clip["audio_filepath"], clip["offset"], seconds, clip.get("channel"))
    except InputError:
        return None
    soundfile.write(encoded := io.BytesIO(), samples.clip(-1, 1), SAMPLE_RATE, format="MP3")
    return data_uri("audio/mpeg", encoded.getvalue())
