"""What `transcribe --format` writes for one recording."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from enum import StrEnum
from pathlib import Path

from speech_da.data_prep.written import Passage
from speech_da.manifest import Utterance, labelled_by
from speech_da.text.document import as_docx
from speech_da.text.paragraphs import as_paragraphs, as_turns, paragraphs_of
from speech_da.text.subtitles import as_srt, as_vtt, timed_cues
from speech_da.text.transcript import Word, text_of


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    SRT = "srt"
    VTT = "vtt"
    DOCX = "docx"

    @property
    def is_a_file(self) -> bool:
        """Whether two of them cannot follow each other in one."""
        return self not in (Format.TEXT, Format.JSON)


def formatted(
    heard: Mapping[int | None, Sequence[Word]], row: Utterance, output_format: Format, name_file: bool, model: str
) -> tuple[str | bytes, Sequence[Passage]]:
    """From each channel's words. With it come the passages that `prepare` will read back; JSON has its own mark."""
    from speech_da.audio.clips import audio_seconds

    words, apart = [word for each in heard.values() for word in each], len(heard) > 1
    if output_format is Format.JSON:
        rows = (_as_row(row, model, *channel) for channel in heard.items())
        return "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in rows), []
    if output_format in (Format.SRT, Format.VTT):
        within = row.offset, row.offset + row.duration if row.duration else audio_seconds(row.audio_filepath)
        subtitles = (as_srt if output_format is Format.SRT else as_vtt)(words, apart, within)
        return subtitles, timed_cues(words, apart, within)
    if output_format is Format.DOCX:
        words = [replace(word, speaker=f"Channel {word.channel}") for word in words] if apart else words
        return as_docx(words, Path(row.audio_filepath).name), _in_paragraphs(words)
    has_speakers = any(word.speaker for word in words)
    lines = as_paragraphs(words) if has_speakers else (as_turns(words) if apart else []) or [text_of(words)]
    if name_file:
        return "".join(f"{row.audio_filepath}\t{line}\n" for line in lines), []
    text = ("\n\n" if has_speakers else "\n").join(lines) + "\n"
    return text, _in_paragraphs(words) if has_speakers else [(text, None, None)]


def as_fields(channel: int | None, words: Sequence[Word]) -> dict[str, object]:
    """What `--format json` says of some words."""

    def fields(word: Word) -> dict[str, object]:
        who = {"speaker": word.speaker, "channel": None if word.channel == channel else word.channel}
        timed = {"text": word.text, "start": word.start, "end": word.end, "confidence": word.confidence}
        return timed | {key: value for key, value in who.items() if value is not None}

    return {
        **({} if channel is None else {"channel": channel}),
        "text": text_of(words),
        "words": list(map(fields, words)),
    }


def _in_paragraphs(words: Sequence[Word]) -> list[Passage]:
    """With their times and names, and without."""
    return [(" ".join(each), None, None) for each in (as_paragraphs(words), map(text_of, paragraphs_of(words)))]


def _as_row(row: Utterance, model: str, channel: int | None, words: Sequence[Word]) -> dict[str, object]:
    return {
        "audio_filepath": row.audio_filepath,
        **({"offset": row.offset, "duration": row.duration} if row.origin else {}),
        **as_fields(channel, words),
        **labelled_by(model, text_of(words)),
    }
