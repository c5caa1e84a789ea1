import json
from enum import StrEnum
from typing import Annotated

import typer

from speech_da.cli.options import Device


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


def predict(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A run folder or a checkpoint file.")],
    inputs: Annotated[
        list[str],
        typer.Argument(
            metavar="INPUT...", help="Images, folders, tables, text, CoNLL or svmlight files, or texts in quotes."
        ),
    ],
    output_format: Annotated[
        Format, typer.Option("--format", case_sensitive=False, help="A table or CoNLL, or JSON Lines.")
    ] = Format.TEXT,
    domain: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whose weights a pooled model uses; by default each input's own.")
    ] = None,
    device: Device = None,
) -> None:
    """Print the class or number of each image or text, or each sentence with its tags or tree."""
    from speech_da.linear.predictor import load_predictor
    from speech_da.linear.sentences import Sentence
    from speech_da.terminal import format_table

    predictions = load_predictor(model, device).predict(*inputs, domain=domain)
    if isinstance(predictions[0], Sentence):
        for sentence in predictions:
            print(json.dumps(sentence.answer()) if output_format is Format.JSON else sentence.conll())
    elif output_format is Format.JSON:
        print("\n".join(json.dumps(prediction._asdict()) for prediction in predictions))
    elif predictions[0].probability is None:
        print(format_table(["Input", "Number"], [[p.name, f"{p.label:.6g}"] for p in predictions]))
    else:
        rows = [[p.name, str(p.label), f"{p.probability:.3f}"] for p in predictions]
        print(format_table(["Input", "Class", "Probability"], rows, text_columns=2))
