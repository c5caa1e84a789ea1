import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from speech_da import InputError
from speech_da.cli.options import Model, Suta
from speech_da.errors import raise_problems
from speech_da.terminal import stderr


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


def transcribe(
    model: Model,
    audio: Annotated[list[Path], typer.Argument(metavar="AUDIO...", help="Audio files, at any sample rate.")],
    output_format: Annotated[
        Format, typer.Option("--format", case_sensitive=False, help="json gives one object a line.")
    ] = Format.TEXT,
    suta: Suta = False,
    accent: Annotated[
        str | None, typer.Option(metavar="NAME", help="For a model with adapters for each accent.")
    ] = None,
    speaker: Annotated[str | None, typer.Option(metavar="NAME", help="With --accent, for speakers' adapters.")] = None,
) -> None:
    """Print what is said in each file; with several files, after its path and a tab."""
    from speech_da.inference import Recognizer

    if speaker and not accent:
        raise InputError("--speaker names a speaker within an accent. Add --accent.")
    recognizer = Recognizer.load(model, suta=suta)
    if accent and not recognizer.encoder.router:
        stderr.print(f"Warning: {model} has no adapters for accents, so --accent has no effect.")
    elif speaker and not recognizer.knows_speaker(accent or "", speaker):
        stderr.print(f"Warning: {model} has no adapters for the speaker {speaker}, so --speaker has no effect.")
    recognizer.note_unknown([accent] if accent else [])
    problems = []
    for path in audio:
        try:
            text = recognizer.transcribe(path, accent, speaker)
        except InputError as error:  # one bad file should not cost the others their transcripts
            problems.append(str(error))
            continue
        if output_format is Format.JSON:
            print(json.dumps({"audio_filepath": str(path), "text": text}, ensure_ascii=False), flush=True)
        else:
            print(f"{path}\t{text}" if len(audio) > 1 else text, flush=True)
    raise_problems(problems)
