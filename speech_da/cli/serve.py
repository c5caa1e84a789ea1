import os
from typing import Annotated

import typer

from speech_da.cli import decoding
from speech_da.cli.options import Device, Model
from speech_da.serving.settings import KEY_VARIABLE, Settings, checked_origin
from speech_da.unfinished import require_finished


def serve(
    model: Model,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help=f"0.0.0.0 opens it to the network: set ${KEY_VARIABLE} first.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free one.")] = 8000,
    allow_anyone: Annotated[
        bool, typer.Option("--allow-anyone", help="With no key set, serve all who can reach it, by any host name.")
    ] = False,
    allow_origin: Annotated[
        list[str] | None, typer.Option(metavar="URL", help="Let this site's pages call it (CORS); may repeat.")
    ] = None,
    accent: decoding.Accent = None,
    lm: decoding.LanguageModel = None,
    lm_weight: decoding.LanguageWeight = None,
    word_bonus: decoding.WordBonus = None,
    hot_word: decoding.HotWords = None,
    hot_words: decoding.HotWordFile = None,
    vad: decoding.Vad = None,
    fast: decoding.Fast = None,
    device: Device = None,
    delay: decoding.Delay = None,
    max_megabytes: Annotated[int, typer.Option(min=1, metavar="N", help="Of one upload.")] = Settings.max_megabytes,
    max_minutes: Annotated[
        int, typer.Option(min=1, max=24 * 60, metavar="N", help="Of one upload's audio.")
    ] = Settings.max_minutes,
    max_requests: Annotated[
        int, typer.Option(min=1, metavar="N", help="Uploads in hand at once; more get status 429.")
    ] = Settings.max_requests,
    max_streams: Annotated[
        int, typer.Option(min=0, metavar="N", help="Live streams at once; more get status 429.")
    ] = Settings.max_streams,
) -> None:
    """Serve a model over OpenAI's transcription protocol, with live captions and a page to try it."""
    from speech_da.inference.stream import checked_delay
    from speech_da.serving.address import listen

    options = decoding.Decoding(lm, lm_weight, word_bonus, hot_word or [], None, vad, fast, False, hot_words, device)
    key = os.environ.get(KEY_VARIABLE, "").strip() or None
    origins = list(map(checked_origin, allow_origin or ()))
    limits = (max_megabytes, max_minutes, max_requests, max_streams)
    settings = Settings(key, accent, checked_delay(delay, "--delay"), *limits, allow_anyone, origins)
    require_finished(model)  # loading would take a checkpoint that is named, and only warn
    with listen(host, port, settings) as listener:
        recognizer = options.open(model)
        decoding.note_adapters(recognizer, model, accent)

        from speech_da.serving.server import run

        run(recognizer, settings, listener)
