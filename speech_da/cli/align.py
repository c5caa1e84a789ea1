from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from speech_da.cli.decoding import Fast
from speech_da.cli.options import Device, Model
from speech_da.errors import InputError, raise_problems
from speech_da.manifest import Utterance, seconds
from speech_da.terminal import format_table, progress_bar

if TYPE_CHECKING:
    from speech_da.alignment import Aligned
    from speech_da.inference.transcriber import Transcriber


def align(
    model: Model,
    folder: Annotated[
        Path,
        typer.Argument(metavar="FOLDER", help="Recordings with .txt, .docx, .srt or .vtt transcripts, or a manifest."),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="For labelled.jsonl, left-out.txt and the subtitles.")],
    voices: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Keep the named speakers' voices, for `transcribe --voices`.")
    ] = None,
    fast: Fast = None,
    device: Device = None,
) -> None:
    """Cut typed-up recordings into timed clips, and write their subtitles."""
    from speech_da.alignment import as_timed
    from speech_da.alignment.aligner import is_timed, require_alignable
    from speech_da.alignment.folder import AlignedFolder
    from speech_da.alignment.reading import scan_transcribed
    from speech_da.inference import Recognizer
    from speech_da.speakers.known import read_voices

    if voices:
        read_voices(voices, may_be_new=True)
    source, rows, problems, _ = scan_transcribed(folder)
    by_recording = defaultdict(list)
    for row in rows:
        try:
            require_alignable(row)
            by_recording[row.audio_filepath].append(row)
        except InputError as error:
            problems.append(str(error))
    if not by_recording:
        raise_problems(problems)
    output = AlignedFolder(out, [row for parts in by_recording.values() for row in parts], source)
    load = cache(lambda: Recognizer.load(model, device, fast=fast))  # subtitles need no model
    done = defaultdict[str, list["Aligned"]](list)
    for number, (recording, parts) in enumerate(by_recording.items(), start=1):
        title = f"{Path(recording).name} ({number} of {len(by_recording)}), seconds"
        for row in parts:
            recognizer = None if is_timed(row) else load()
            try:
                aligned = _with_progress(row, recognizer, title) if recognizer else as_timed(row)
                done[recording].append(aligned)
            except InputError as error:
                problems.append(str(error))
    if done:
        output.write(done)
        table = [_amounts(output.name_of(each), by_recording[each], done[each]) for each in done]
        total = _amounts("In all", [u for each in done for u in by_recording[each]], [*chain(*done.values())])
        print(
            format_table(["Recording", "Words typed", "Used", "Share", "Clips", "Minutes", "In clips"], [*table, total])
        )
        print(f"\nThe clips are in {output.manifest}. {output.left_out} gives each passage that is not, and why.")
    if done and voices:
        from speech_da.alignment.voices import keep_voices

        named = ", ".join(keep_voices(voices, done))
        print(f"{voices} now knows {named}." if named else "No voice was kept: roles such as D: name no person.")
    raise_problems(problems)


def _with_progress(row: Utterance, recognizer: "Transcriber", title: str) -> "Aligned":
    from speech_da import alignment

    with progress_bar() as bar:
        task = bar.add_task(title, total=int(row.duration))
        return alignment.align(row, recognizer, on_progress=lambda done, _: bar.update(task, completed=int(done)))


def _amounts(name: str, rows: Sequence[Utterance], results: Sequence["Aligned"]) -> list[str]:
    typed, used = sum(each.words_typed for each in results), sum(each.words_used for each in results)
    clips = [clip for each in results for clip in each.clips]
    minutes = (f"{seconds(each) / 60:.1f}" for each in (rows, clips))
    return [name, f"{typed:,}", f"{used:,}", f"{used / max(1, typed):.0%}", f"{len(clips):,}", *minutes]
