"""The JSON Lines of ba-dls-deepspeech, the DAuto paper's code base: `key`, `duration` and `text`."""

import re
from collections.abc import Iterator
from pathlib import Path

from speech_da.data_prep.clips import Clip, Corpus, Reading
from speech_da.data_prep.columns import clips_from, json_records, listing_split
from speech_da.data_prep.formats.nemo import json_files

_KEYS = {"audio": "key", "text": "text", "duration": ""}  # its loader reads whole files, and only sorts by duration
_LIBRISPEECH_NAME = re.compile(r"(\d+)-\d+-\d+")  # the format has no speakers, but was made for these names


def read(source: Path, reading: Reading) -> Iterator[Clip]:
    for path in json_files(source):
        records = json_records(path, reading, {**_KEYS, **reading.columns})
        for clip in clips_from(path, records, reading, listing_split(path)):
            if clip.speaker is None and (name := _LIBRISPEECH_NAME.fullmatch(Path(clip.audio).stem)):
                clip.speaker = name[1]
            yield clip


CORPUS = Corpus(read, options=("audio_root", "columns"))
