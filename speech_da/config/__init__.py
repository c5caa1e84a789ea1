"""Recipes: the settings of a run. Nothing here imports torch."""

from speech_da.config.loading import bundled_recipes, load_recipe
from speech_da.config.schema import Recipe

__all__ = ["Recipe", "bundled_recipes", "load_recipe"]
