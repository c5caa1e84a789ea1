import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from speech_da import InputError
from speech_da.cli import decoding
from speech_da.cli.captions import caption
from speech_da.cli.formats import Format, formatted
from speech_da.cli.options import Channel, Device, Model
from speech_da.cli.transcript_folder import TranscriptFolder, name_transcripts, remember_printed
from speech_da.cli.transcript_maker import file_digest, maker_digest
from speech_da.errors import is_full_disk, raise_problems
from speech_da.manifest import Utterance
from speech_da.terminal import progress_bar, stderr
from speech_da.text.transcript import Word, shifted

if TYPE_CHECKING:
    from speech_da.audio.channels import Choice
    from speech_da.inference.transcriber import Transcriber

_PIPE = Path("-")


def transcribe(
    model: Model,
    audio: Annotated[
        list[Path],
        typer.Argument(metavar="AUDIO...", help="Audio files of any length, folders or manifests, or - for a pipe."),
    ],
    output_format: Annotated[
        Format,
        typer.Option("--format", case_sensitive=False, help="json gives one object a line, with words and times."),
    ] = Format.TEXT,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write a file for each recording; a second run goes on.")
    ] = None,
    speakers: Annotated[
        str | None, typer.Option(metavar="auto|N", help="Say who spoke: find how many people there are, or give it.")
    ] = None,
    names: Annotated[
        str | None, typer.Option(metavar="A,B", help="The speakers' names, in the order in which they first speak.")
    ] = None,
    voices: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Keeps the voices of --names, and names those that it knows.")
    ] = None,
    channel: Channel = None,
    accent: decoding.Accent = None,
    speaker: Annotated[str | None, typer.Option(metavar="NAME", help="With --accent, for speakers' adapters.")] = None,
    lm: decoding.LanguageModel = None,
    lm_weight: decoding.LanguageWeight = None,
    word_bonus: decoding.WordBonus = None,
    hot_word: decoding.HotWords = None,
    hot_words: decoding.HotWordFile = None,
    tune: decoding.Tune = None,
    vad: decoding.Vad = None,
    fast: decoding.Fast = None,
    suta: decoding.Suta = False,
    device: Device = None,
    delay: decoding.Delay = None,
    sample_rate: Annotated[
        int | None, typer.Option(metavar="HZ", help="With -, the pipe holds bare 16-bit mono samples at this rate.")
    ] = None,
) -> None:
    """Print what is said in each file; with several files, after its path and a tab."""
    from speech_da.audio.channels import parse_channel, warn_if_mixing_speakers

    if speaker and not accent:
        raise InputError("--speaker names a speaker within an accent. Add --accent.")
    settings = decoding.Decoding(lm, lm_weight, word_bonus, hot_word or [], tune, vad, fast, suta, hot_words, device)
    choice, who = parse_channel(channel), _who(speakers, names, voices)
    if who and channel is not None and choice is None:
        raise InputError("--speakers mixes the channels only where they hold the same sound. Leave out --channel mix.")
    choice = None if who and isinstance(choice, str) else choice

    @cache
    def load() -> "Transcriber":
        decoding.note_adapters(recognizer := settings.open(model), model, accent, speaker)
        return recognizer

    if _PIPE in audio:
        if len(audio) > 1 or out:
            raise InputError("- captions a pipe on standard output. Leave out other audio and --out, and use > FILE.")
        if who or output_format is Format.DOCX:
            raise InputError("--speakers and --format docx need the whole recording. Save it, and name the file.")
        return caption(load, model, output_format, choice, sample_rate, delay, accent, speaker)
    if (delay, sample_rate) != (None, None):
        raise InputError("--delay and --sample-rate apply to a pipe. Leave them out, or give - as the audio.")
    files, problems = _recordings(audio)
    is_binary = output_format is Format.DOCX
    if not out and ((len(files) > 1 and output_format.is_a_file) or (is_binary and sys.stdout.isatty())):
        raise InputError(f"--format {output_format} makes a file for each recording. Add --out DIR.")
    if names and len(files) > 1:
        raise InputError("--names follows the order in which people speak in one recording. Name one, with --voices.")
    suffixes = {row: _suffix(output_format, choice if row.channel is None else row.channel) for row in files}
    outputs = name_transcripts(files, suffixes) if out else {}
    asked = [speakers, names, file_digest(voices) if voices and not names else None] if who else []
    maker = cache(lambda: [maker_digest(model, settings), accent, speaker, *asked])
    folder = TranscriptFolder(out, model, maker) if out else None
    if files:
        from speech_da.checkpoint import kind_of

        kind_of(model)  # a wrong model is named first, even if no file will need it
    warned = channel is not None or bool(who)
    name_files = not out and (len(audio) > 1 or not _is_recording(audio[0], files))
    for number, row in enumerate(files, start=1):
        path, channels = Path(row.audio_filepath), []
        with _noting(problems, row):
            wanted = _channels(row, choice)
            if not (folder and folder.is_done(outputs[row], row)):
                warned = warned or (row.channel is None and warn_if_mixing_speakers(path))
                channels = wanted
        if not channels:
            continue
        recognizer, content = load(), None  # only once a file needs it
        with _noting(problems, row):
            voiced = replace(row, accent=accent, speaker=speaker) if accent else row
            title = f"{path.name} ({number} of {len(files)}), seconds"
            heard = {each: _hear(recognizer, replace(voiced, channel=each), title, who) for each in channels}
            content, passages = formatted(heard, row, output_format, name_files, model)
            if folder:
                folder.write(outputs[row], row, content, passages)
        if content and not folder:
            sys.stdout.write(content) if isinstance(content, str) else sys.stdout.buffer.write(content)
            sys.stdout.flush()
            if passages and (is_binary or not name_files):
                remember_printed(model, row, passages)
    raise_problems(problems)


def _who(speakers: str | None, names: str | None, voices: Path | None) -> dict[str, Any]:
    """The arguments with which `words` tells speakers apart, if it is to."""
    if speakers is None and not (names or voices):
        return {}
    from speech_da.speakers.choice import AUTO, parse_count, parse_names
    from speech_da.speakers.known import read_voices

    listed = parse_names(names or (), parse_count(speakers := AUTO if speakers is None else speakers))
    if voices:
        read_voices(voices, may_be_new=any(listed))
    return {"speakers": speakers, "names": listed, "voices": voices}


def _channels(row: Utterance, choice: "Choice") -> list[int | None]:
    """Those to hear. A missing file or channel is refused."""
    from speech_da.audio.channels import chosen_channels, count_channels
    from speech_da.audio.clips import check_channel

    count = count_channels(row.audio_filepath)
    channels = chosen_channels(choice if row.channel is None else row.channel, count)
    check_channel(row.audio_filepath, channels[0], count)
    return channels


def _recordings(audio: Sequence[Path]) -> tuple[dict[Utterance, Path], list[str]]:
    """Each row with its file's name within the folder that was given, or that holds all of a manifest's audio."""
    from speech_da.audio.listings import read_listings

    names, problems = dict[Utterance, Path](), []
    for given in audio:
        listings = read_listings(given, measure=None)
        problems += [problem for listing in listings for problem in listing.problems]
        rows = [replace(row, text=None) for listing in listings for row in listing.rows]
        paths = {row: os.path.abspath(row.audio_filepath) for row in rows}  # noqa: PTH100 (links keep their names)
        if paths:
            is_folder = os.path.isdir(given) and not listings[0].is_manifest  # noqa: PTH112 (any length of name)
            root = given if is_folder else os.path.commonpath([Path(path).parent for path in paths.values()])
            names |= {row: Path(os.path.relpath(path, root)) for row, path in paths.items()}
    return names, problems


def _is_recording(given: Path, rows: Iterable[Utterance]) -> bool:
    return [row.audio_filepath for row in rows] == [str(given)]


def _suffix(output_format: Format, channel: int | str | None) -> str:
    """It names the channel, so that one side of a call never passes for the other."""
    side = "" if channel is None else f".channel{channel}" if isinstance(channel, int) else ".channels"
    if output_format is Format.JSON and isinstance(channel, str):
        return f"{side}.jsonl"
    return side + (".txt" if output_format is Format.TEXT else f".{output_format}")


@contextmanager
def _noting(problems: list[str], row: Utterance) -> Iterator[None]:
    """One bad file should not cost the others their transcripts."""
    try:
        yield
    except InputError as error:
        problems.append(row.placed(error))
    except OSError as error:
        if is_full_disk(error):
            raise
        problems.append(f"{row.name}: was not transcribed ({error}). Check that path.")


def _hear(recognizer: "Transcriber", row: Utterance, title: str, who: dict[str, Any]) -> list[Word]:
    """Times count from the start of the row's file."""
    from speech_da.audio.clips import check_bounds, temporary_copy
    from speech_da.audio.files import DURATION_SLACK_SECONDS, measure

    audio = measure(row.audio_filepath)
    check_bounds(row, audio, as_clip=False)
    is_whole = not row.duration or (row.whole_file and row.duration > audio.seconds - DURATION_SLACK_SECONDS)
    if row.whole_file and not is_whole:
        stderr.print(f"Warning: {row.name}: its duration covers only {row.duration:g} s of {audio.seconds:.1f} s.")
    # The bar is closed before each result is printed.
    with nullcontext(row) if is_whole else temporary_copy(row) as file, progress_bar() as bar:
        task = bar.add_task(title, total=None)

        def show(done: float, total: float) -> None:
            bar.update(task, completed=int(done), total=int(total))

        words = recognizer.words(file.audio_filepath, row.accent, row.speaker, file.channel, show, **who)
    return words if is_whole else [replace(word, channel=row.channel) for word in shifted(words, row.offset)]
