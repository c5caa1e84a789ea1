"""From a recipe's name or file, plus `KEY=VALUE` overrides, to a checked `Recipe`."""

import io
import json
import os
from collections.abc import Iterator, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML

from speech_da.config.schema import Recipe, unflatten
from speech_da.config.yaml_text import parse_yaml, read_yaml
from speech_da.errors import InputError, nearest, raise_problems

_MAX_EXTENDS = 20
_MAX_LIST_ITEMS = 1000

_KEYS = tuple(Recipe().flat())
_SECTIONS = {key.rsplit(".", depth)[0] for key in _KEYS for depth in range(1, key.count(".") + 1)}

Setting = tuple[str, Any, str]  # dotted key, value, and where it was written


def bundled_recipes() -> dict[str, Path]:
    """The recipes that ship with the package, by name."""
    root = Path(str(resources.files("speech_da.recipes")))
    return {f"{path.parent.name}/{path.stem}": path for path in sorted(root.glob("*/*.yaml"))}


def load_recipe(recipe: str | os.PathLike[str], overrides: Sequence[str] = ()) -> Recipe:
    """Load a YAML file or a bundled name such as `accent/dauto`, then apply `KEY=VALUE` overrides."""
    return load_recipes([recipe], overrides)


def load_recipes(recipes: Sequence[str | os.PathLike[str]], overrides: Sequence[str]) -> Recipe:
    """Each is laid over those before it, and the first describes the whole."""
    settings, *layers = (_read_settings(_locate(recipe), visited=()) for recipe in recipes)
    settings += [setting for layer in layers for setting in layer if setting[0] != "description"]
    for override in overrides:
        key, equals, value = override.partition("=")
        place = f"--set {override}"
        if not equals or not value.strip():
            raise InputError(f"{place}: has no value. Write KEY=VALUE, such as data.target=IN.")
        settings += _children({key.strip(): parse_yaml(value, place)}, "", place, in_file=False)
    return _validate(settings, str(recipes[0]))


def recipe_yaml(recipe: Recipe) -> str:
    """The recipe with every key written out, so that it does not depend on defaults."""
    yaml, text = YAML(), io.StringIO()
    yaml.dump(recipe.model_dump(mode="json"), text)
    return text.getvalue()


def _locate(recipe: str | os.PathLike[str], folder: Path = Path()) -> Path:
    if (folder / recipe).is_file():
        return folder / recipe
    bundled = bundled_recipes()
    if path := bundled.get(str(recipe).lower().removesuffix(".yaml")):
        return path
    raise InputError(
        f"{recipe}: neither a file nor a bundled recipe. Did you mean {nearest(str(recipe), bundled)}? "
        "`speech-da recipes` lists them."
    )


def _read_settings(path: Path, visited: tuple[Path, ...]) -> list[Setting]:
    if path.resolve() in visited:
        raise InputError(f"{path}: extends itself. Remove one `extends`.")
    if len(visited) > _MAX_EXTENDS:
        raise InputError(f"{visited[0]}: extends over {_MAX_EXTENDS} recipes in a row. Merge some of them.")
    tree = read_yaml(path)
    if not isinstance(tree, dict):
        raise InputError(f"{path}: not a recipe. It should hold `key: value` lines; see `speech-da recipes`.")
    settings: list[Setting] = []
    if "extends" in tree:
        try:
            base = _locate(str(tree["extends"]), path.parent)
        except InputError as error:
            raise InputError(f"{path}: extends {error}") from None
        settings = _read_settings(base, (*visited, path.resolve()))
    return settings + [setting for setting in _children(tree, "", str(path), in_file=True) if setting[0] != "extends"]


def _children(tree: Any, prefix: str, place: str, in_file: bool) -> Iterator[Setting]:
    for key, value in tree.items():
        position = (tree.lc.data or {}).get(key) if in_file else None
        if isinstance(value, dict) and f"{prefix}{key}" in _SECTIONS:
            yield from _children(value, f"{prefix}{key}.", place, in_file)
        else:
            yield f"{prefix}{key}", value, f"{place}:{position[0] + 1}" if position else place


def _validate(settings: list[Setting], name: str) -> Recipe:
    """Later settings win."""
    raise_problems([problem for setting in settings if (problem := _shape_problem(*setting))])
    plain = {key: json.loads(json.dumps(value, default=str)) for key, value, _ in settings}  # sheds YAML's own types
    try:
        return Recipe.model_validate(unflatten(plain))
    except ValidationError as error:
        places = {key: place for key, _, place in settings}
        problems = []
        for item in error.errors():
            key = ".".join(part for part in item["loc"] if isinstance(part, str))
            cause = item["msg"].removeprefix("Value error, ").replace("Input should", "it should")
            subject = f"{key} is {item['input']!r}, but " if key in _KEYS else f"{key}: " if key else ""
            problems.append(f"{places.get(key, name)}: {subject}{cause}.")
        raise_problems(problems)
        raise


def _shape_problem(key: str, value: Any, place: str) -> str | None:
    if key in _SECTIONS:
        example = next(leaf for leaf in _KEYS if leaf.startswith(f"{key}."))
        return f"{place}: {key} is a section. Give it keys, such as {example}, or remove it."
    if key not in _KEYS:
        return f"{place}: unknown key {key}. Did you mean {_nearest_key(key, value)}?"
    items = value if isinstance(value, list) else [value]
    if len(items) > _MAX_LIST_ITEMS or any(isinstance(item, dict | list) for item in items):
        return f"{place}: {key} takes one value, or a flat list of up to {_MAX_LIST_ITEMS}."
    return None


def _nearest_key(key: str, value: Any) -> str:
    """The right name in the wrong section is a likelier slip than a misspelling."""
    choices = sorted(_SECTIONS) if isinstance(value, dict) else [*_KEYS, *sorted(_SECTIONS), "extends"]
    leaf = key.lower().replace("-", "_").rpartition(".")[2]
    return nearest(key, [choice for choice in choices if choice.rpartition(".")[2] == leaf] or choices)
