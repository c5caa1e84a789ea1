"""YAML that people wrote: recipes, `--set` values and accent maps."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.events import AliasEvent, CollectionEndEvent, CollectionStartEvent, ScalarEvent

from speech_da.errors import InputError
from speech_da.files import open_text

MAX_YAML_CHARACTERS = 100_000
MAX_YAML_DEPTH = 20
_MAX_VALUES = 100_000  # with every alias written out


def read_yaml(path: Path) -> Any:
    with open_text(path) as file:
        return parse_yaml(file.read(MAX_YAML_CHARACTERS + 1), str(path))


def parse_yaml(text: str, place: str) -> Any:
    """YAML 1.2, in which `1e-3` is a number, `no` is a string and a repeated key is an error."""
    if len(text) > MAX_YAML_CHARACTERS:
        raise InputError(f"{place}: over the limit of {MAX_YAML_CHARACTERS:,} characters. Is it the right file?")
    try:
        _check_shape(text, place)
        return YAML().load(text)
    except InputError:
        raise
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        line = f":{mark.line + 1}" if mark and "\n" in text else ""
        cause = getattr(error, "problem", None) or error
        raise InputError(f"{place}{line}: not valid YAML ({cause}). Mend it; indent with spaces.") from None


def _check_shape(text: str, place: str) -> None:
    """Before anything is built: a few lines of aliases can stand for more values than memory holds."""
    values = 0
    unclosed: list[tuple[str | None, int]] = []  # each one's anchor, and the count of values before it
    sizes: dict[str | None, int] = {}
    for event in YAML().parse(text):
        if isinstance(event, CollectionStartEvent):
            unclosed.append((event.anchor, values))
        elif isinstance(event, CollectionEndEvent):
            anchor, before = unclosed.pop()
            values += 1
            sizes[anchor] = values - before
        elif isinstance(event, AliasEvent | ScalarEvent):
            values += sizes.get(event.anchor, 1) if isinstance(event, AliasEvent) else 1
        here = f"{place}:{event.start_mark.line + 1}"
        if len(unclosed) > MAX_YAML_DEPTH:
            raise InputError(f"{here}: nested over the limit of {MAX_YAML_DEPTH} levels. Is it the right file?")
        if values > _MAX_VALUES:
            raise InputError(f"{here}: its aliases stand for over {_MAX_VALUES:,} values. Write the values out.")
