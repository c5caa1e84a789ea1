from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from speech_da.cli import decoding
from speech_da.cli.options import Channel, Device, Model
from speech_da.errors import InputError
from speech_da.terminal import stderr

_MOST_MINUTES = 600


def review(
    model: Model,
    audio: Annotated[
        list[Path], typer.Argument(metavar="AUDIO...", help="Recordings, folders or manifests. No text is read.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The review's folder; `adapt --labelled` takes it.")],
    minutes: Annotated[
        float | None, typer.Option(metavar="N", help="How much audio to pick; by default 10. Raise it to add clips.")
    ] = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, metavar="N", help="The page's port; by default a free one.")
    ] = None,
    sheet: Annotated[
        bool, typer.Option("--sheet", help="Write the clips and a spreadsheet, or take that back in. Opens no page.")
    ] = False,
    listen: Annotated[
        float | None, typer.Option(metavar="MINUTES", help="How much audio to pick from; by default 5 times --minutes.")
    ] = None,
    after: Annotated[
        list[Path] | None, typer.Option(metavar="DIR", help="An earlier review, whose clips are not picked again.")
    ] = None,
    channel: Channel = None,
    vad: Annotated[bool, typer.Option("--vad/--no-vad", help="Pass over what is not speech, as by default.")] = True,
    hot_words: decoding.HotWordFile = None,
    fast: decoding.Fast = None,
    device: Device = None,
) -> None:
    """Pick the clips that are most worth correcting, and open a page to correct them on. Repeat it to go on."""
    from speech_da.audio.channels import parse_channel
    from speech_da.data_prep.formats.review import Review
    from speech_da.review import rounds, server, summary
    from speech_da.review.clip_files import write_next_sheet
    from speech_da.review.request import Request

    if minutes is not None and not 0.001 <= minutes <= _MOST_MINUTES:
        raise InputError(f"--minutes {minutes:g}: give a number above 0, up to {_MOST_MINUTES}.")
    if listen is not None and not listen >= (least := minutes or rounds.DEFAULT_MINUTES):
        raise InputError(f"--listen {listen:g}: is less than the {least:g} minutes to pick. Give more.")
    if sheet and port is not None:
        raise InputError("--sheet opens no page, so --port has no use. Leave one of them out.")
    if sheet and (around := [path for path in audio if out.resolve().is_relative_to(path.resolve())]):
        raise InputError(f"--out {out}: lies in {around[0]}, so its clips would pass for more audio. Give another.")
    request = Request(model, audio, out, minutes, listen, parse_channel(channel), vad, after or (), hot_words, device)
    settings = decoding.Decoding(None, None, None, [], None, None, fast, False, hot_words, device)

    with nullcontext() if sheet else server.listen(out, port) as listener:  # a taken port is known before the wait
        first_row = rounds.bring_up_to_date(request, lambda: settings.open(model))
        with Review.changing(out) as state:
            if taken := state.take_sheets():
                stderr.print(f"Took in {taken} rows from the sheets in {out}.")
        if listener:
            server.serve(request, listener, first_row)
            state = Review(out)
        elif path := write_next_sheet(state):
            print(f"Wrote {path} and its clips. Fill it in, save it in {out}, and repeat this command.")
    print(*summary.findings(state), sep="\n")
    if commands := summary.next_commands(state, request):
        print(f"Next, adapt:\n  {commands[0]}\nThen, to pick more clips:\n  {commands[1]}")
