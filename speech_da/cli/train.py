import logging
import warnings
from pathlib import Path
from typing import Annotated

import typer

from speech_da.cli.options import Devices, Out, Overrides, Resume, Wandb


def train(
    recipe: Annotated[str, typer.Argument(metavar="RECIPE", help="A YAML file, or a name such as accent/dauto.")],
    data: Annotated[Path, typer.Option(metavar="DIR", help="A prepared corpus: <accent>/<split>.jsonl.")],
    out: Out = None,
    overrides: Overrides = None,
    devices: Devices = None,
    resume: Resume = False,
    wandb: Wandb = False,
) -> None:
    """Train a recogniser from a recipe, and score it."""
    from speech_da.config import load_recipe

    settings = load_recipe(recipe, overrides or ())
    if out is None:  # no clock or counter in the name: every rank, and --resume, must arrive at the same one
        accents = ["+".join(role).upper() for role in (settings.data.source, settings.data.target) if role]
        out = Path("checkpoints") / "-".join([Path(recipe).stem, *accents, f"seed{settings.seed}"])

    from speech_da import training
    from speech_da.evaluation.tables import format_results

    quieten_lightning()
    if results := training.train(settings, data, out, devices=devices, resume=resume, wandb=wandb):
        print(f"{out}, scored on the {results['split']} split\n\n{format_results(results)}")


def quieten_lightning() -> None:
    """Hide advice about Trainer arguments, which a user of the command cannot pass, and other ranks' echoes."""
    from lightning_fabric.utilities.warnings import PossibleUserWarning

    from speech_da.training.hardware import is_first_rank

    for library in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(library).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", category=PossibleUserWarning)
    warnings.filterwarnings("ignore", category=FutureWarning, module="pytorch_lightning")
    if not is_first_rank():
        logging.getLogger("speech_da").setLevel(logging.ERROR)
