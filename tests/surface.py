"""Lists what a program may rely on, an item a line.

At a release, add to the list: python tests/surface.py | sort -u - tests/stored/surface.txt -o tests/stored/surface.txt
"""

import inspect
import pkgutil
from enum import EnumType
from importlib import import_module
from typing import get_args

import typer

import speech_da
from speech_da.cli import app
from speech_da.config import Recipe, bundled_recipes

OUTSIDE_ALL = {
    "speech_da.batch": ["Batch", "Encoded", "Voice", "length_mask"],
    "speech_da.text": ["Vocabulary", "describe_characters", "normalise"],
    "speech_da.hierarchy": ["Hierarchy"],
    "speech_da.sentences": ["Sentence"],
    "speech_da.transcript": ["Word"],
    "speech_da.manifest": ["Utterance", "read_manifest", "read_split"],
}


def surface():
    yield from (f"recipe {name}" for name in bundled_recipes())
    yield from (f"key {key}" for key in Recipe().flat())
    for name, command in typer.main.get_command(app).commands.items():
        for position, parameter in enumerate(command.params):
            is_option = parameter.param_type_name == "option"
            for flag in [*parameter.opts, *parameter.secondary_opts] if is_option else [f"argument {position}"]:
                yield f"command {name} {flag}"
                yield from [f"command {name} requires {flag}"] if parameter.required else []
        for parameter in inspect.signature(inspect.unwrap(command.callback)).parameters.values():
            kinds = [kind for kind in get_args(parameter.annotation) if isinstance(kind, EnumType)]
            yield from (f"command {name} {parameter.name} {choice.value}" for kind in kinds for choice in kind)
    packages = [info.name for info in pkgutil.iter_modules(speech_da.__path__, "speech_da.") if info.ispkg]
    public = {name: vars(import_module(name)).get("__all__", []) for name in ["speech_da", *packages]}
    for module, names in [*public.items(), *OUTSIDE_ALL.items()]:
        for name in names:
            yield from _described(f"python {module}.{name}", getattr(import_module(module), name))


def _described(name, thing):
    yield name
    if inspect.isclass(thing):
        own = {key for base in thing.__mro__ if base.__module__.startswith("speech_da") for key in vars(base)}
        for key in sorted(key for key in own if not key.startswith("_") and not key.startswith("model_")):
            member = getattr(thing, key, None)
            yield from _described(f"{name}.{key}", member if inspect.isroutine(member) else None)
        if issubclass(thing, Exception):
            return
    for position, parameter in enumerate(inspect.signature(thing).parameters.values() if callable(thing) else ()):
        if parameter.kind is not parameter.KEYWORD_ONLY:
            yield f"{name} takes {parameter.name} at {position}"
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            yield f"{name} takes {parameter.name}="
            yield from [f"{name} requires {parameter.name}"] if parameter.default is parameter.empty else []


if __name__ == "__main__":
    print(*sorted(set(surface())), sep="\n")
