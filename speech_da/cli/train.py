from pathlib import Path

from speech_da.cli.options import Data, Device, Devices, Out, Overrides, RecipeName, Resume, Wandb


def train(
    recipe: RecipeName,
    data: Data,
    out: Out = None,
    overrides: Overrides = None,
    devices: Devices = None,
    resume: Resume = False,
    wandb: Wandb = False,
    device: Device = None,
) -> None:
    """Train a model from a recipe, and score it."""
    from speech_da.config import load_recipe

    settings = load_recipe(recipe, overrides or ())
    if out is None:  # no clock or counter in the name: every rank, and --resume, must arrive at the same one
        accents = ["+".join(role).upper() for role in (settings.data.source, settings.data.target) if role]
        out = Path("checkpoints") / "-".join([Path(recipe).stem, *accents, f"seed{settings.seed}"])

    if settings.task == "speech":
        from speech_da.training import train as run
    else:
        from speech_da.linear.task import train as run
    from speech_da.evaluation.tables import format_results
    from speech_da.training.hardware import quieten_lightning

    quieten_lightning()
    if results := run(settings, data, out, devices=devices, resume=resume, wandb=wandb, device=device):
        print(f"{out}, scored on the {results['split']} split\n\n{format_results(results)}")
