"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

Model = Annotated[
    str, typer.Argument(metavar="MODEL", help="A run folder, a checkpoint file, or a Hugging Face name or folder.")
]
RecipeName = Annotated[str, typer.Argument(metavar="RECIPE", help="A YAML file, or a name from `speech-da recipes`.")]
Data = Annotated[
    Path, typer.Option(metavar="DIR", help="A prepared speech corpus, or domains of images, texts or sentences.")
]
Out = Annotated[Path | None, typer.Option(metavar="RUN", help="The run's folder; by default under checkpoints/.")]
Overrides = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a recipe key; may repeat.")
]
Devices = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="GPUs on this node, or CPU processes without one.")
]
Device = Annotated[
    str | None, typer.Option(metavar="NAME", help="auto (the default), cpu, cuda, cuda:N or mps: where the model runs.")
]
Resume = Annotated[bool, typer.Option("--resume", help="Continue from the run's last.ckpt.")]
Wandb = Annotated[bool, typer.Option("--wandb", help="Log to Weights & Biases as well as CSV.")]
Private = Annotated[bool, typer.Option("--private", help="Leave audio, text and names out of the report.")]
Channel = Annotated[
    str | None, typer.Option(metavar="N", help="A channel from 0, or `each` to hear them apart; by default, mixed.")
]
