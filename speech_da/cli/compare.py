from pathlib import Path
from typing import Annotated

import typer

from speech_da.cli.options import Data, Device, Overrides, RecipeName, Wandb
from speech_da.terminal import stderr


def compare(
    recipe: RecipeName,
    data: Data,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="By default under checkpoints/. Finished cells there are kept.")
    ] = None,
    overrides: Overrides = None,
    devices: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Cells at a time; by default one for each GPU or core.")
    ] = None,
    wandb: Wandb = False,
    device: Device = None,
) -> None:
    """Train every method from every source to every target, and write a report."""
    from speech_da.config import load_recipe

    settings = load_recipe(recipe, overrides or ())
    out = out or Path("checkpoints") / f"compare-{Path(recipe).stem}-{data.resolve().stem}"

    from speech_da import comparison
    from speech_da.comparison.report import format_means
    from speech_da.report.page import REPORT
    from speech_da.training.hardware import quieten_lightning

    quieten_lightning()
    results = comparison.compare(settings, data, out, devices=devices, wandb=wandb, device=device)
    print(f"{format_means(results)}\n\nThe report is {out / REPORT}")
    if results["failed"]:
        stderr.print("Error: some cells failed, and the report lists them. Run the command again to retry them.")
        raise typer.Exit(1)
