import json
from enum import StrEnum
from typing import Annotated

import typer


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


def predict(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A run folder or a checkpoint file.")],
    inputs: Annotated[
        list[str],
        typer.Argument(metavar="INPUT...", help="Images, folders, tables, .txt or svmlight files, or texts in quotes."),
    ],
    output_format: Annotated[
        Format, typer.Option("--format", case_sensitive=False, help="Aligned text, or JSON Lines.")
    ] = Format.TEXT,
) -> None:
    """Print the class or number that a model gives each image or text."""
    from speech_da.inference import Predictor
    from speech_da.terminal import format_table

    predictions = Predictor.load(model).predict(*inputs)
    if output_format is Format.JSON:
        print("\n".join(json.dumps(prediction._asdict()) for prediction in predictions))
    elif predictions[0].probability is None:
        print(format_table(["Input", "Number"], [[p.name, f"{p.label:.6g}"] for p in predictions]))
    else:
        rows = [[p.name, str(p.label), f"{p.probability:.3f}"] for p in predictions]
        print(format_table(["Input", "Class", "Probability"], rows, text_columns=2))
