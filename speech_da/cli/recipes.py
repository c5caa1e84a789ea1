from typing import Annotated

import typer

from speech_da.terminal import format_table


def recipes(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="A bundled recipe or a YAML file.")] = None,
) -> None:
    """List the bundled recipes, or print one with every key."""
    from speech_da.config.loading import bundled_recipes, load_recipe, recipe_yaml

    if name:
        print(recipe_yaml(load_recipe(name)), end="")
    else:
        rows = [[bundled, load_recipe(path).description] for bundled, path in bundled_recipes().items()]
        print(format_table(["Recipe", "What it trains"], rows, text_columns=2))
