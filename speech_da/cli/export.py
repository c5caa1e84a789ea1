from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from speech_da.cli.options import Model


class Format(StrEnum):
    ONNX = "onnx"
    HUGGINGFACE = "huggingface"
    SHERPA_ONNX = "sherpa-onnx"


def export(
    model: Model,
    output_format: Annotated[
        Format,
        typer.Option("--format", case_sensitive=False, help="huggingface is for a model that came from there."),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
    int8: Annotated[
        bool, typer.Option("--int8", help="For onnx and sherpa-onnx: 8 bits, smaller and faster but less exact.")
    ] = False,
    accent: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whose adapters to export; by default the shared ones.")
    ] = None,
    check: Annotated[
        list[Path] | None,
        typer.Option(metavar="AUDIO", help="A file, folder or manifest on which to check the export; may repeat."),
    ] = None,
    batched: Annotated[bool, typer.Option("--batched", help="For onnx: a graph that takes many clips.")] = False,
) -> None:
    """Write a recogniser for onnxruntime, sherpa-onnx or transformers, and check it against the original."""
    from speech_da import export as exporting

    result = exporting.export(
        model, out, output_format.value, int8=int8, batched=batched, accent=accent, check=check or ()
    )
    megabytes = sum(path.stat().st_size for path in out.iterdir()) / 1e6
    print(f"{result}\n\nWrote {out} ({megabytes:.1f} MB).")
