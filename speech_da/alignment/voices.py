"""The voices of the people whom typed-up transcripts name."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from speech_da.alignment.aligned import Aligned
from speech_da.audio.clips import audio_seconds
from speech_da.manifest import Utterance
from speech_da.speakers.diarising import voice_of
from speech_da.speakers.known import Voice, add_voices
from speech_da.speakers.naming import as_voice
from speech_da.text.transcript import Word

_LEAST_SECONDS = 3


def keep_voices(file: Path, results: Mapping[str, Sequence[Aligned]]) -> list[str]:
    """From the results of each recording's rows. Returns the names. A role, such as D, is left out."""
    kept: list[str] = []
    for path, parts in results.items():
        said = defaultdict[tuple[str, int | None], list[Word]](list)
        for part in (part for part in parts if part.clips):
            for text, start, end, name in part.words:
                if name and not name.startswith(f"{Path(path).stem}/"):
                    said[name, part.clips[0].channel].append(Word(text, start, end, 1.0))
        seconds, named = audio_seconds(path), dict[str, Voice]()
        for (name, channel), words in said.items():
            words.sort(key=lambda word: word.start)
            voice = as_voice(*voice_of(Utterance(path, seconds, channel=channel), words))
            named |= {name: voice} if voice.seconds >= _LEAST_SECONDS else {}
        if named:
            add_voices(file, named)
        kept += named
    return list(dict.fromkeys(kept))
