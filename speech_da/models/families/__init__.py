"""A file for each family of pretrained models, with a `PretrainedEncoder` that names its `kinds`."""

import pkgutil
from functools import cache
from importlib import import_module

from speech_da.models.pretrained import PretrainedEncoder


@cache
def families() -> dict[str, type[PretrainedEncoder]]:
    """By transformers' model type."""
    modules = (import_module(module.name) for module in pkgutil.iter_modules(__path__, f"{__name__}."))
    classes = (value for module in modules for value in vars(module).values() if isinstance(value, type))
    return {kind: family for family in classes if issubclass(family, PretrainedEncoder) for kind in family.kinds}
