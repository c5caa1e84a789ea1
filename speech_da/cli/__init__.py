"""The `speech-da` command. Commands import torch inside their bodies, so that help is instant."""

import io
import logging
import sys
from contextlib import suppress
from importlib import metadata
from typing import Annotated, NoReturn

import typer

from speech_da.cli import (
    adapt,
    align,
    check,
    compare,
    demo,
    evaluate,
    export,
    lm,
    predict,
    prepare,
    recipes,
    review,
    serve,
    train,
    transcribe,
)
from speech_da.cli.stopping import stop_signals, way_on
from speech_da.errors import DivergedError, InputError, device_memory_advice, is_full_disk, is_out_of_device_memory
from speech_da.terminal import stderr

app = typer.Typer(
    help="Adapt a CTC speech recogniser to new accents. Start with `speech-da demo`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    demo.demo,
    adapt.adapt,
    align.align,
    review.review,
    prepare.prepare,
    check.check,
    train.train,
    compare.compare,
    evaluate.evaluate,
    transcribe.transcribe,
    serve.serve,
    predict.predict,
    lm.lm,
    export.export,
    recipes.recipes,
):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"speech-da {metadata.version('speech-da')}")
        raise typer.Exit


@app.callback()
def _global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


class _StandardError(logging.Handler):
    """Prints through the console that draws progress bars, so that lines appear above them."""

    def emit(self, record: logging.LogRecord) -> None:
        stderr.print(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the terminal cannot show must not cost the result
        sys.stdout.reconfigure(errors="backslashreplace")
    log = logging.getLogger("speech_da")
    log.handlers, log.propagate = [_StandardError()], False
    log.setLevel(logging.INFO)
    with stop_signals() as received:
        try:
            app(prog_name="speech-da")
        except BaseException as error:  # Typer always ends by raising
            advice = way_on(name := "".join(sys.argv[1:2]))
            if received:
                _fail(f"Stopped by {received[0].name} before the end. {advice}", status=128 + received[0])
            if is_out_of_device_memory(error):
                _fail(device_memory_advice(name), status=2)
            _explain(error, advice)
            raise


def _explain(error: BaseException, advice: str) -> None:
    """Exits with one message, unless the error is a fault of ours."""
    place = f"{error.filename}: {error.strerror}." if isinstance(error, OSError) and error.filename else None
    if isinstance(error, InputError):
        # A loader's worker process puts its traceback in front of the message.
        _fail(str(error).rpartition(f"{InputError.__module__}.InputError: ")[2].strip(), status=2)
    if isinstance(error, Exception) and is_full_disk(error):
        _fail(f"{place or 'No space left on device.'} Free some space on that disk. {advice}", status=2)
    if isinstance(error, OSError):
        _fail(place or str(error), status=2)
    if isinstance(error, DivergedError):
        _fail(str(error), status=1)


def _fail(message: str, status: int) -> NoReturn:
    with suppress(OSError):  # the terminal has gone, or the log's disk is full
        print(f"Error: {message}", file=sys.stderr)
    sys.exit(status)
