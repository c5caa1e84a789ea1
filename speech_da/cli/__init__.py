"""The `speech-da` command. Commands import torch inside their bodies, so that help is instant."""

import io
import logging
import sys
from importlib import metadata
from typing import Annotated

import typer

from speech_da.cli import (
    adapt,
    check,
    compare,
    demo,
    evaluate,
    export,
    lm,
    predict,
    prepare,
    recipes,
    train,
    transcribe,
)
from speech_da.errors import DivergedError, InputError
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
    prepare.prepare,
    check.check,
    train.train,
    compare.compare,
    evaluate.evaluate,
    transcribe.transcribe,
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
    try:
        app(prog_name="speech-da")
    except InputError as error:
        # A loader's worker process puts its traceback in front of the message.
        _fail(str(error).rpartition(f"{InputError.__module__}.InputError: ")[2].strip(), status=2)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error), status=2)
    except DivergedError as error:
        _fail(str(error), status=1)


def _fail(message: str, status: int) -> None:
    stderr.print(f"Error: {message}")
    sys.exit(status)
