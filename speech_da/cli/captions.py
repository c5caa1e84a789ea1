"""`transcribe MODEL -`: captions for a pipe, printed as its words become final."""

import json
import re
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import TYPE_CHECKING

from speech_da.cli.formats import as_fields
from speech_da.cli.transcript_folder import remember_printed
from speech_da.errors import InputError
from speech_da.text.subtitles import Span, as_srt, as_vtt, timed_cues
from speech_da.text.transcript import Word, text_of

if TYPE_CHECKING:
    from speech_da.audio.channels import Choice
    from speech_da.inference.transcriber import Transcriber

NAME = "standard input"
_PAUSE_SECONDS = 0.4  # the next word comes no sooner after a pause
_HELD_SECONDS = 10  # of speech without a pause, before its cues or its line are written


def caption(
    load: Callable[[], "Transcriber"],
    model: str,
    output_format: str,
    choice: "Choice",
    sample_rate: int | None,
    delay: float | None,
    accent: str | None,
    speaker: str | None,
) -> None:
    from speech_da.audio.arrays import checked_rate
    from speech_da.audio.channels import chosen_channels
    from speech_da.audio.clips import check_channel
    from speech_da.audio.pipe import Pipe, open_pipe
    from speech_da.inference.stream import checked_delay

    delay = checked_delay(delay, "--delay")
    raw_rate = None if sample_rate is None else checked_rate(sample_rate, "--sample-rate")
    if not sys.stdin or sys.stdin.isatty():
        raise InputError("- reads audio from a pipe, and none is given. Try `arecord -f S16_LE -r 16000 |` in front.")
    with open_pipe(pipe := Pipe(sys.stdin.buffer), NAME, raw_rate) as audio:
        rate, channels = checked_rate(audio.rate, f"The rate of {NAME}"), chosen_channels(choice, audio.channels)
        check_channel(NAME, channels[0], audio.channels)
        recognizer = load()
        streams = [recognizer.stream(rate, delay=delay, accent=accent, speaker=speaker, channel=c) for c in channels]
        writer = _Writer(model, output_format, apart=len(channels) > 1)
        with _on_first_interrupt(pipe.end):
            for piece in audio.pieces:
                for number, stream in enumerate(streams):
                    writer.write(number, stream.feed(piece), is_pause=not stream.in_speech)
            for number, stream in enumerate(streams):
                writer.write(number, stream.finish(), is_pause=True)


@contextmanager
def _on_first_interrupt(action: Callable[[], None]) -> Iterator[None]:
    """Ctrl-C is how a microphone's audio ends, so it must not cost the last words. A second one stops at once."""
    before = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or before == signal.SIG_IGN:
        yield
        return

    def interrupted(*_: object) -> None:
        signal.signal(signal.SIGINT, before)
        action()

    signal.signal(signal.SIGINT, interrupted)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


class _Writer:
    """JSON and one channel's text appear at once. Cues, and the lines of several channels, wait for a pause."""

    def __init__(self, model: str, output_format: str, apart: bool) -> None:
        self._model, self._format, self._apart = model, output_format, apart
        self._held: dict[int, list[Word]] = {}
        self._shown_until: dict[int, float] = {}
        self._cue_numbers, self._is_in_line = count(1), False
        print(as_vtt([]) if output_format == "vtt" else "", end="", flush=True)

    def write(self, stream: int, words: Sequence[Word], is_pause: bool) -> None:
        held = self._held.setdefault(stream, [])
        held += words
        if self._format == "text" and not self._apart:
            text = " " * (self._is_in_line and bool(held)) + text_of(held)
            text += "\n" * (is_pause and (self._is_in_line or bool(held)))
            self._is_in_line = not is_pause and (self._is_in_line or bool(held))
        elif held and (is_pause or self._format == "json" or held[-1].end - held[0].start > _HELD_SECONDS):
            within = self._shown_until.get(stream, 0.0), held[-1].end + _PAUSE_SECONDS * is_pause
            text, self._shown_until[stream] = self._formatted(held, within), within[1]
            if self._format in ("srt", "vtt"):
                remember_printed(self._model, None, timed_cues(held, self._apart, within))
        else:
            return
        held.clear()
        print(text, end="", flush=True)

    def _formatted(self, words: Sequence[Word], within: Span) -> str:
        if self._format == "json":
            return json.dumps({"audio_filepath": "-", **as_fields(words[0].channel, words)}, ensure_ascii=False) + "\n"
        if self._format == "vtt":
            return as_vtt(words, self._apart, within).removeprefix(as_vtt([]))
        if self._format == "srt":
            cues = as_srt(words, self._apart, within)
            return re.sub(r"\d+(?=\n[\d:,]+ --> )", lambda _: str(next(self._cue_numbers)), cues)
        return f"channel {words[0].channel}: {text_of(words)}\n"
