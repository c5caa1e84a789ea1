import json
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from speech_da import InputError
from speech_da.cli import decoding
from speech_da.cli.options import Channel, Model
from speech_da.errors import raise_problems
from speech_da.files import write_atomically
from speech_da.terminal import progress_bar, stderr
from speech_da.text.transcript import Word, as_srt, as_turns, as_vtt, text_of

if TYPE_CHECKING:
    from speech_da.inference import Recognizer

Heard = dict[int | None, list[Word]]  # by channel


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"
    SRT = "srt"
    VTT = "vtt"


def transcribe(
    model: Model,
    audio: Annotated[list[Path], typer.Argument(metavar="AUDIO...", help="Audio files of any length, or folders.")],
    output_format: Annotated[
        Format,
        typer.Option("--format", case_sensitive=False, help="json gives one object a line, with words and times."),
    ] = Format.TEXT,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write a file for each recording that has none here yet.")
    ] = None,
    channel: Channel = None,
    accent: Annotated[
        str | None, typer.Option(metavar="NAME", help="For a model with adapters for each accent.")
    ] = None,
    speaker: Annotated[str | None, typer.Option(metavar="NAME", help="With --accent, for speakers' adapters.")] = None,
    lm: decoding.LanguageModel = None,
    lm_weight: decoding.LanguageWeight = None,
    word_bonus: decoding.WordBonus = None,
    hot_word: decoding.HotWords = None,
    tune: decoding.Tune = None,
    vad: decoding.Vad = None,
    fast: decoding.Fast = False,
    suta: decoding.Suta = False,
) -> None:
    """Print what is said in each file; with several files, after its path and a tab."""
    from speech_da.audio.channels import chosen_channels, count_channels, parse_channel, warn_if_mixing_speakers

    if speaker and not accent:
        raise InputError("--speaker names a speaker within an accent. Add --accent.")
    settings = decoding.Decoding(lm, lm_weight, word_bonus, hot_word or [], tune, vad, fast, suta)
    choice, (names, problems) = parse_channel(channel), _recordings(audio)
    if len(names) > 1 and not out and output_format in (Format.SRT, Format.VTT):
        raise InputError(f"--format {output_format} makes a file for each recording. Add --out DIR.")
    outputs = _output_files(names, out, _suffix(output_format, choice)) if out else {}
    recognizer = settings.open(model)
    _note_adapters(recognizer, model, accent, speaker)
    warned, name_files = channel is not None, not out and (len(audio) > 1 or _is_folder(audio[0]))
    for number, path in enumerate(names, start=1):
        if out and os.path.exists(outputs[path]):  # noqa: PTH110 (as in _is_folder)
            stderr.print(
                f"Warning: {outputs[path]} exists, and is left as it is. Remove it to transcribe {path} again."
            )
            continue
        try:
            warned = warned or warn_if_mixing_speakers(path)
            channels = chosen_channels(choice, count_channels(path))
            title = f"{path.name} ({number} of {len(names)}), seconds"
            heard = {each: _hear(recognizer, path, accent, speaker, each, title) for each in channels}
        except InputError as error:  # one bad file should not cost the others their transcripts
            problems.append(str(error))
            continue
        text = _formatted(heard, path, output_format, name_files)
        if out:
            with write_atomically(outputs[path]) as file:
                file.write(text.encode(errors="backslashreplace"))
        else:
            print(text, end="", flush=True)
    raise_problems(problems)


def _recordings(audio: Sequence[Path]) -> tuple[dict[Path, Path], list[str]]:
    """Each file with its name within the folder that was given, and the folders that hold none."""
    from speech_da.audio.clips import audio_files

    names, problems = {}, []
    for path in audio:
        found = (
            {file: file.relative_to(path) for file in audio_files(path)}
            if _is_folder(path)
            else {path: Path(path.name)}
        )
        names.update(found)
        if not found:
            problems.append(f"{path}: holds no audio files. Check the path.")
    return names, problems


def _is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112 (Path's own test raises on a name that is too long)


def _suffix(output_format: Format, channel: int | str | None) -> str:
    """It names the channel, so that one side of a call never passes for the other."""
    side = "" if channel is None else f".channel{channel}" if isinstance(channel, int) else ".channels"
    if output_format is Format.JSON and isinstance(channel, str):
        return f"{side}.jsonl"
    return side + (".txt" if output_format is Format.TEXT else f".{output_format}")


def _output_files(names: dict[Path, Path], out: Path, suffix: str) -> dict[Path, Path]:
    """`a.wav` gives `a.srt`, or `a.wav.srt` beside an `a.mp3`."""
    if out.exists() and not out.is_dir():
        raise InputError(f"--out {out}: is a file. Name a folder.")
    stems = {path: str(name.parent / name.stem) for path, name in names.items()}
    shared = Counter(stem.casefold() for stem in stems.values())
    outputs = {
        path: out / f"{stem if shared[stem.casefold()] == 1 else names[path]}{suffix}" for path, stem in stems.items()
    }
    first: dict[str, Path] = {}
    for path, output in outputs.items():
        if (other := first.setdefault(str(output).casefold(), path)) != path:
            raise InputError(f"{other} and {path} would both be written to {output}. Name the folder that holds both.")
    return outputs


def _note_adapters(recognizer: "Recognizer", model: str, accent: str | None, speaker: str | None) -> None:
    if accent and not recognizer.encoder.router:
        stderr.print(f"Warning: {model} has no adapters for accents, so --accent has no effect.")
    elif speaker and not recognizer.knows_speaker(accent or "", speaker):
        stderr.print(f"Warning: {model} has no adapters for the speaker {speaker}, so --speaker has no effect.")
    recognizer.note_unknown([accent] if accent else [])


def _hear(
    recognizer: "Recognizer", path: Path, accent: str | None, speaker: str | None, channel: int | None, title: str
) -> list[Word]:
    with progress_bar() as bar:  # closed before each result is printed
        task = bar.add_task(title, total=None)
        return recognizer.words(
            path, accent, speaker, channel, lambda done, total: bar.update(task, completed=int(done), total=int(total))
        )


def _formatted(heard: Heard, path: Path, output_format: Format, name_file: bool) -> str:
    words, apart = [word for each in heard.values() for word in each], len(heard) > 1
    if output_format in (Format.SRT, Format.VTT):
        return (as_srt if output_format is Format.SRT else as_vtt)(words, name_channels=apart)
    if output_format is Format.JSON:
        lines = [json.dumps(_as_row(path, *channel), ensure_ascii=False) for channel in heard.items()]
    else:
        lines = (as_turns(words) if apart else []) or [text_of(words)]
        lines = [f"{path}\t{line}" for line in lines] if name_file else lines
    return "".join(f"{line}\n" for line in lines)


def _as_row(path: Path, channel: int | None, words: Sequence[Word]) -> dict[str, object]:
    return {
        "audio_filepath": str(path),
        **({} if channel is None else {"channel": channel}),
        "text": text_of(words),
        "words": [{key: value for key, value in asdict(word).items() if key != "channel"} for word in words],
    }
